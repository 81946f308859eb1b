package daemon

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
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

func newAdminMux() *http.ServeMux {
	mux := http.NewServeMux()
	// pprof.Cmdline is left out: the command line may hold a token.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return mux
}

func (d *Daemon) serveAdmin(ctx context.Context) error {
	if d.adminPort == nil {
		return nil
	}
	server := &http.Server{
		Handler: d.AdminMux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return fmt.Errorf("serve the admin port: %w", server.Serve(d.adminPort))
}
