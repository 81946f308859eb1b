package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"
)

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
