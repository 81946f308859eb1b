package ingest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"spate/internal/wire"
)

const (
	maxSessions        = 256
	maxSessionsPerHost = 32
)

// FTP serves RFC 959 with TLS (RFC 4217), EPSV (RFC 2428) and the listings of
// RFC 3659. It is not built on a library because it must read the control
// connection during a transfer, and see how the data connection ends.
type FTP struct {
	*Gateway
	listener net.Listener
	ports    portRange
	tls      *tls.Config
	folders  folders

	mu       sync.Mutex
	sessions int
	byHost   map[netip.Addr]int
}

// ListenFTP opens the control port. With no passivePorts, any free port is used
// for data.
func (g *Gateway) ListenFTP(address, passivePorts string, config *tls.Config) (*FTP, error) {
	ports, err := parsePortRange(passivePorts)
	if err != nil {
		return nil, fmt.Errorf("--ftp-passive-ports: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--ftp: %w", err)
	}
	// An uploader may never read its data connection. Closing that with a ticket
	// unread resets it, and the end of the file is lost.
	config = config.Clone()
	config.SessionTicketsDisabled = true
	return &FTP{Gateway: g, listener: listener, ports: ports, tls: config, byHost: map[netip.Addr]int{}}, nil
}

// Serve runs until ctx ends, and then waits for the sessions that this cuts off.
func (f *FTP) Serve(ctx context.Context) error {
	f.log.Info("serving FTP", "address", f.listener.Addr().String())
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer context.AfterFunc(ctx, func() { _ = f.listener.Close() })()
	for {
		conn, err := f.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil { // such as too many open files
			f.log.Warn("cannot accept an FTP connection", "err", err)
			_ = wire.Sleep(ctx, time.Second)
			continue
		}
		host := hostOf(conn.RemoteAddr())
		if !f.admit(host) {
			_, _ = conn.Write([]byte("421 too many connections; try again later\r\n")) // A new socket has room.
			conn.Close()
			continue
		}
		sessions.Go(func() {
			defer f.release(host)
			newSession(f, conn).run(ctx)
		})
	}
}

func (f *FTP) admit(host netip.Addr) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions == maxSessions || f.byHost[host] == maxSessionsPerHost {
		return false
	}
	f.sessions++
	f.byHost[host]++
	return true
}

func (f *FTP) release(host netip.Addr) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sessions--
	if f.byHost[host]--; f.byHost[host] == 0 {
		delete(f.byHost, host)
	}
}

func hostOf(address net.Addr) netip.Addr { return address.(*net.TCPAddr).AddrPort().Addr().Unmap() }
