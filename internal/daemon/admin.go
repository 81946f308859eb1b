package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/status"
)

// OperatorTLS is for the ports that operators' own tools dial. It shows the
// --tls-cert certificate, following its files, or else the member's cluster
// certificate. It asks clients for none.
func (d *Daemon) OperatorTLS() *tls.Config {
	if d.TLSCert == "" {
		return &tls.Config{GetCertificate: d.Identity.ServerConfig().GetCertificate}
	}
	var pair atomic.Pointer[tls.Certificate]
	load := func() { // The download port reports bad files.
		if next, err := tls.LoadX509KeyPair(d.TLSCert, d.TLSKey); err == nil {
			pair.Store(&next)
		}
	}
	load()
	reload := rate.Sometimes{Interval: time.Second}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		reload.Do(load)
		return pair.Load(), nil
	}}
}

// mountAdmin adds what both daemons have on the admin port.
func (d *Daemon) mountAdmin() {
	d.Metrics.Sample(d.sample)
	d.AdminMux.Handle("GET /metrics", d.Metrics.Handler())
	// pprof.Cmdline is left out: the command line may hold a token.
	d.AdminMux.Handle("GET /debug/pprof/", d.restricted(pprof.Index))
	d.AdminMux.Handle("GET /debug/pprof/profile", d.restricted(pprof.Profile))
	d.AdminMux.Handle("GET /debug/pprof/trace", d.restricted(pprof.Trace))
}

func (d *Daemon) adminIsLocal() bool { return tcpAddress(d.adminPort).Addr().IsLoopback() }

// restricted keeps a handler from strangers when the admin port is not on loopback.
func (d *Daemon) restricted(next http.HandlerFunc) http.HandlerFunc {
	admit := d.part.IsAdmin
	if admit == nil {
		admit = fromThisHost
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if err := admit(r); err != nil && !d.adminIsLocal() {
			http.Error(w, status.Convert(err).Message(), http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

func fromThisHost(r *http.Request) error {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	to, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !from.Addr().IsLoopback() && from.Addr() != to.AddrPort().Addr().Unmap() {
		return errors.New("a node gives profiles only to its own host")
	}
	return nil
}

// refuseOtherSites keeps the pages of other sites from using an operator's
// browser to reach the port. They may only link to the console.
func refuseOtherSites(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Without TLS, any other name may be one that its owner has pointed here.
		host := (&url.URL{Host: r.Host}).Hostname()
		_, notIP := netip.ParseAddr(host)
		switch site := r.Header.Get("Sec-Fetch-Site"); {
		case r.TLS == nil && notIP != nil && !strings.EqualFold(host, "localhost"):
			http.Error(w, "on loopback, the admin port answers only to localhost or an IP address", http.StatusForbidden)
		case (site == "cross-site" || site == "same-site") && r.URL.Path != "/":
			http.Error(w, "the admin port takes no requests from other sites", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// serveAdmin sets no limit on a whole request, because uploads take long.
func (d *Daemon) serveAdmin(ctx context.Context) error {
	port := d.adminPort
	if port == nil {
		return nil
	}
	if !d.adminIsLocal() {
		port = tls.NewListener(port, d.OperatorTLS())
	}
	// Each request holds this for reading, so that none outlives the data directory.
	var serving sync.RWMutex
	defer serving.Lock()
	server := &http.Server{
		Handler: refuseOtherSites(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !serving.TryRLock() {
				panic(http.ErrAbortHandler)
			}
			defer serving.RUnlock()
			d.AdminMux.ServeHTTP(w, r)
		})),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve the admin port: %w", server.Serve(port))
}
