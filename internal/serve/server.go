// Package serve is the download port. A node serves files from it; a
// coordinator redirects to nodes, and serves only when none can.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/store"
	"spate/proto/pb"
)

// Content is where a server gets the bytes of versions.
type Content interface {
	// Manifest answers from memory for live versions.
	Manifest(ctx context.Context, v *pb.Version) (*manifest.Manifest, error)
	// Pin keeps a version's chunks from being collected until unpin is called.
	Pin(id cluster.ContentID) (unpin func())
	// Open returns a checked chunk. It blocks while a missing or bad one is
	// fetched, and returns when ctx ends.
	Open(ctx context.Context, ref chunk.Ref) (*store.Handle, error)
	// Prefetch says that a chunk will be opened soon. It does not block.
	Prefetch(ref chunk.Ref)
}

// Config is what a Server needs. Catalog and Content are required.
type Config struct {
	Catalog         *catalog.Replica
	Content         Content
	TrustedProxies  []netip.Prefix
	TLSCert, TLSKey string       // PEM files; with them the port speaks HTTPS too
	AccessLog       *slog.Logger // nil for none
	Ready           func() error // why the daemon cannot serve, if it cannot
	Redirector      Redirector   // nil on a node
	// Elsewhere, if set, is asked before a version is served. True means that
	// this node can neither hold nor fetch it, and that baseURL can.
	Elsewhere func(v *pb.Version) (baseURL string, ok bool)
	Log       *slog.Logger
}

// timeouts say how long the server waits.
type timeouts struct {
	header time.Duration // for a whole request to arrive
	idle   time.Duration // between requests
	last   time.Duration // for a connection's first request, once the server is draining
	stall  time.Duration // with the client taking no byte of a response
	feed   time.Duration // for a version that is asked for and not yet known
}

// Server answers on the download port, in HTTP/1.1: HTTP/2 would cost sendfile
// its zero copy and gain a long download nothing.
//
// It uses net/http to read requests and to apply ranges and conditions, but
// runs its own connections. http.Server gives each request a second goroutine and
// a copy of the header, which is much of what a redirect or a small file costs.
type Server struct {
	cfg       Config
	tls       *tls.Config // nil without a certificate
	timeouts  timeouts
	clients   limiter
	meter     meter
	counts    counts
	accepting sync.WaitGroup  // calls of Serve
	running   sync.WaitGroup  // connections
	draining  context.Context // ends with Shutdown
	drain     context.CancelFunc

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// New returns a server that is not yet listening.
func New(cfg Config) (*Server, error) {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	s := &Server{
		cfg: cfg, conns: map[*conn]struct{}{},
		timeouts: timeouts{header: 15 * time.Second, idle: 75 * time.Second, last: 2 * time.Second, stall: 2 * time.Minute, feed: 500 * time.Millisecond},
	}
	if cfg.TLSCert != "" || cfg.TLSKey != "" {
		cert, err := loadCertificate(cfg.TLSCert, cfg.TLSKey, cfg.Log)
		if err != nil {
			return nil, err
		}
		s.tls = &tls.Config{GetCertificate: cert.get, NextProtos: []string{"http/1.1", "http/1.0"}, DynamicRecordSizingDisabled: true}
	}
	s.draining, s.drain = context.WithCancel(context.Background())
	return s, nil
}

// Serve answers the connections of l. Once Shutdown is called it closes l and
// returns nil.
func (s *Server) Serve(l net.Listener) error {
	s.mu.Lock()
	if s.draining.Err() != nil {
		s.mu.Unlock()
		_ = l.Close()
		return nil
	}
	s.accepting.Add(1)
	s.mu.Unlock()
	defer s.accepting.Done()
	defer context.AfterFunc(s.draining, func() { _ = l.Close() })()
	for {
		nc, err := l.Accept()
		switch {
		case err == nil:
			s.start(nc)
		case s.draining.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // out of descriptors, as a rule, until some download ends
			s.cfg.Log.Warn("cannot accept a download connection", "err", err)
			time.Sleep(250 * time.Millisecond)
		}
	}
}

func (s *Server) start(nc net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := newConn(s, nc)
	s.conns[c] = struct{}{}
	s.running.Go(func() {
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// Shutdown stops accepting and lets downloads finish. It cuts off those still
// running when ctx ends, and then returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.drain()
	s.mu.Unlock()
	s.accepting.Wait()
	s.eachConn((*conn).hurry)
	stop := context.AfterFunc(ctx, func() { s.eachConn((*conn).abort) })
	s.running.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}

func (s *Server) eachConn(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}
