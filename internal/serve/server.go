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
	"net/http"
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

const (
	headerTimeout  = 15 * time.Second
	idleTimeout    = 75 * time.Second
	stallTimeout   = 2 * time.Minute
	maxHeaderBytes = 16 << 10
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

// Server answers on the download port, in HTTP/1.1: HTTP/2 would cost sendfile
// its zero copy and gain a long download nothing.
type Server struct {
	cfg     Config
	http    *http.Server
	tls     *tls.Config // nil without a certificate
	stall   time.Duration
	conns   sync.WaitGroup
	clients limiter
	meter   meter
	counts  counts
}

// New returns a server that is not yet listening.
func New(cfg Config) (*Server, error) {
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	s := &Server{cfg: cfg, stall: stallTimeout}
	if cfg.TLSCert != "" || cfg.TLSKey != "" {
		cert, err := loadCertificate(cfg.TLSCert, cfg.TLSKey, cfg.Log)
		if err != nil {
			return nil, err
		}
		s.tls = &tls.Config{GetCertificate: cert.get, NextProtos: []string{"http/1.1", "http/1.0"}}
	}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.handle),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
		ConnContext:       s.opened,
		ConnState:         s.changed,
	}
	return s, nil
}

// Serve answers the connections of l. It returns nil once Shutdown is called.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(listener{l, s}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown stops accepting and lets downloads finish. It cuts off those still
// running when ctx ends, and then returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	err := s.http.Shutdown(ctx)
	if err != nil {
		_ = s.http.Close()
	}
	s.conns.Wait()
	return err
}

type listener struct {
	net.Listener
	server *Server
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{socket: newSocket(c, l.server.stall), tlsConfig: l.server.tls}, nil
}

type connKey struct{}

// opened charges a new connection to its client.
func (s *Server) opened(ctx context.Context, nc net.Conn) context.Context {
	s.conns.Add(1)
	c := nc.(*conn)
	if peer, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		c.peer = plain(peer.AddrPort().Addr())
	}
	if !s.trusts(c.peer) {
		c.seat = s.clients.enter(c.peer)
		// Far past the cap, a client may not hold descriptors waiting for a 429.
		if limit := s.cfg.Catalog.Settings().ClientConnections; limit > 0 && c.seat.rank-limit > maxRefusing {
			_ = c.Close()
		}
	}
	return context.WithValue(ctx, connKey{}, c)
}

func (s *Server) changed(nc net.Conn, state http.ConnState) {
	if state != http.StateClosed {
		return
	}
	if c := nc.(*conn); !c.proxied() {
		s.clients.leave(c.seat)
	}
	s.conns.Done()
}
