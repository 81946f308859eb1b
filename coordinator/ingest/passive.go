package ingest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// connectTimeout is how long a data port waits for its connection.
const connectTimeout = time.Minute

// portRange is inclusive. The zero range leaves the choice to the system.
type portRange struct{ first, last int }

func parsePortRange(s string) (portRange, error) {
	if s == "" {
		return portRange{}, nil
	}
	low, high, isRange := strings.Cut(s, "-")
	if !isRange {
		high = low
	}
	first, err1 := strconv.ParseUint(low, 10, 16)
	last, err2 := strconv.ParseUint(high, 10, 16)
	if err1 != nil || err2 != nil || first == 0 || first > last {
		return portRange{}, fmt.Errorf("%q is not a range of ports, such as 50000-50100", s)
	}
	return portRange{int(first), int(last)}, nil
}

func (r portRange) listen(host netip.Addr) (l *net.TCPListener, err error) {
	count := r.last - r.first + 1
	start := rand.N(count)
	for i := range count {
		address := netip.AddrPortFrom(host, uint16(r.first+(start+i)%count))
		if l, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address)); err == nil {
			break
		}
	}
	return l, err
}

// passive is a data port, and then the one connection that it takes.
type passive struct {
	port   int
	cancel context.CancelFunc

	ready chan struct{} // closed when conn or err is set
	conn  net.Conn
	err   error
}

// openData connects in the background, since some clients want their TLS
// handshake answered before they send the command that uses the connection.
func (s *session) openData(ctx context.Context) error {
	s.closeData()
	l, err := s.server.ports.listen(s.local)
	if err != nil {
		return fmt.Errorf("no data port is free: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	p := &passive{port: l.Addr().(*net.TCPAddr).Port, cancel: cancel, ready: make(chan struct{})}
	protected := s.protected
	go func() {
		defer close(p.ready)
		if p.conn, p.err = acceptFrom(ctx, l, s.remote); p.err == nil && protected {
			p.conn, p.err = handshake(ctx, p.conn, s.server.tls)
		}
	}()
	s.data = p
	return nil
}

func (s *session) closeData() {
	if p := s.data; p != nil {
		p.cancel()
		if <-p.ready; p.err == nil {
			p.conn.Close()
		}
		s.data = nil
	}
}

// acceptFrom turns away other hosts, which could otherwise supply the file.
func acceptFrom(ctx context.Context, l net.Listener, host netip.Addr) (net.Conn, error) {
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if err != nil {
			return nil, replyError{say(425, "%s did not connect to the data port", host)}
		}
		if hostOf(conn.RemoteAddr()) == host {
			return conn, nil
		}
		conn.Close()
	}
}

func handshake(ctx context.Context, raw net.Conn, config *tls.Config) (net.Conn, error) {
	conn := tls.Server(unended{raw}, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, replyError{say(522, "no TLS on the data connection: %v", err)}
	}
	return conn, nil
}

var errNoCloseNotify = errors.New("the data connection was closed without ending its TLS")

// unended leaves close_notify as the only way for TLS to reach io.EOF. Package
// tls also takes the end of TCP for that, if it comes between two records.
type unended struct{ net.Conn }

func (c unended) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = errNoCloseNotify
	}
	return n, err
}

func (s *session) pasv(ctx context.Context, _ string) reply {
	switch {
	case s.onlyEPSV:
		return say(503, "EPSV ALL is in force")
	case !s.local.Is4():
		return say(425, "PASV cannot name an IPv6 address; use EPSV")
	}
	if err := s.openData(ctx); err != nil {
		return say(425, "%v", err)
	}
	return say(227, "Entering Passive Mode (%s,%d,%d)", strings.ReplaceAll(s.local.String(), ".", ","), s.data.port>>8, s.data.port&0xff)
}

func (s *session) epsv(ctx context.Context, family string) reply {
	own := "2"
	if s.local.Is4() {
		own = "1"
	}
	switch {
	case strings.EqualFold(family, "ALL"):
		s.onlyEPSV = true
		return say(200, "only EPSV from now on")
	case family != "" && family != own:
		return say(522, "data uses the protocol of the control connection (%s)", own)
	}
	if err := s.openData(ctx); err != nil {
		return say(425, "%v", err)
	}
	return say(229, "Entering Extended Passive Mode (|||%d|)", s.data.port)
}
