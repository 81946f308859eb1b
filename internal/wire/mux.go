package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"spate/internal/cluster"
	"spate/internal/pki"
)

// maxHandshakes bounds the memory that strangers can hold. Further connections
// wait in the kernel's queue.
const maxHandshakes = 4096

// Mux accepts connections on the cluster port and sorts them by protocol.
type Mux struct {
	port     net.Listener
	identity *pki.Identity
	log      *slog.Logger
	logLimit *rate.Limiter
	queues   map[Protocol]*queue

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Listen serves l until Close. Raft admits only unexpired coordinators, Chunks
// only unexpired members, and GRPC leaves the decision to its handlers.
func Listen(l net.Listener, id *pki.Identity, log *slog.Logger) *Mux {
	ctx, stop := context.WithCancel(context.Background())
	m := &Mux{
		port:     l,
		identity: id,
		log:      log,
		logLimit: rate.NewLimiter(rate.Every(5*time.Second), 10),
		queues:   make(map[Protocol]*queue),
		stop:     stop,
	}
	for _, p := range []Protocol{GRPC, Raft, Chunks} {
		m.queues[p] = newQueue(ctx, l.Addr())
	}
	m.workers.Go(func() { m.acceptAll(ctx) })
	return m
}

// Listener yields the connections of one protocol, each a *Conn. Closing it
// leaves the other protocols running.
func (m *Mux) Listener(p Protocol) net.Listener { return m.queues[p] }

// Close closes the port and every Listener. Connections that a Listener has
// yielded stay open.
func (m *Mux) Close() error {
	m.stop()
	err := m.port.Close()
	m.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (m *Mux) acceptAll(ctx context.Context) {
	defer m.stop()
	slots := make(chan struct{}, maxHandshakes)
	for failures := 0; ctx.Err() == nil; {
		raw, err := m.port.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, most likely
			m.warn("cannot accept on the cluster port", "error", err)
			_ = Sleep(ctx, Backoff(failures))
			failures++
			continue
		}
		failures = 0
		slots <- struct{}{}
		m.workers.Go(func() {
			defer func() { <-slots }()
			// A bare EOF is a port check, not a refusal.
			if err := m.route(ctx, raw); err != nil && ctx.Err() == nil && !errors.Is(err, io.EOF) {
				m.warn("refused a connection", "from", raw.RemoteAddr().String(), "reason", err)
			}
		})
	}
}

// route shakes hands, and passes the connection to its protocol's listener.
func (m *Mux) route(ctx context.Context, raw net.Conn) error {
	var (
		protocol Protocol
		peer     pki.Peer
	)
	cfg := offering(m.identity.ServerConfig(), GRPC, Raft, Chunks)
	// Refusing within the handshake gives the client an alert, not a bare EOF.
	cfg.VerifyConnection = func(cs tls.ConnectionState) (err error) {
		protocol = Protocol(cs.NegotiatedProtocol)
		peer, err = m.admit(protocol, cs)
		return err
	}
	c, err := handshake(ctx, raw, tls.Server, cfg)
	if err != nil {
		return err
	}
	if c.peer = peer; peer.ID != "" {
		c.peerKey = c.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo
	}
	return m.queues[protocol].offer(c)
}

func (m *Mux) admit(p Protocol, cs tls.ConnectionState) (pki.Peer, error) {
	if m.queues[p] == nil {
		return pki.Peer{}, errors.New("the client speaks none of the cluster's protocols")
	}
	peer, err := m.identity.PeerOf(cs)
	switch {
	case p == GRPC && (err == nil || errors.Is(err, pki.ErrNoCertificate)):
		return peer, nil
	case err != nil:
		return pki.Peer{}, fmt.Errorf("%s: %w", p, err)
	case peer.Expired:
		return pki.Peer{}, fmt.Errorf("%s: the certificate of %s %s has expired", p, peer.Role, peer.ID)
	case p == Raft && peer.Role != cluster.Coordinator:
		return pki.Peer{}, fmt.Errorf("%s: member %s is not a coordinator", p, peer.ID)
	}
	return peer, nil
}

func (m *Mux) warn(msg string, args ...any) {
	if m.logLimit.Allow() {
		m.log.Warn(msg, args...)
	}
}
