package serve

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"spate/internal/link"
)

// Header values that never change are shared, to spare each response a slice.
var (
	anyOrigin = []string{"*"}
	noSniff   = []string{"nosniff"}
	noStore   = []string{"no-store"}
)

// exchange is one request and its response.
type exchange struct {
	*Server
	w      http.ResponseWriter
	r      *http.Request
	conn   *conn
	now    time.Time
	client netip.Addr
	secure bool // the client speaks HTTPS, to this server or to a proxy

	status int
	sent   int64
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*conn)
	x := &exchange{Server: s, w: w, r: r, conn: c, now: time.Now(), client: c.peer, secure: c.secure()}
	seat := c.seat
	if c.proxied() {
		x.client, x.secure = s.forwarded(r.Header, x.client, x.secure)
		seat = s.clients.enter(x.client)
		defer s.clients.leave(seat)
	}
	if r.ContentLength != 0 {
		_ = c.SetReadDeadline(x.now.Add(headerTimeout)) // net/http will drain the body
	}
	w.Header()["Access-Control-Allow-Origin"] = anyOrigin
	x.route(seat)
	x.record()
}

func (x *exchange) route(seat seat) {
	request, err := link.Parse(x.r.URL)
	switch {
	case x.r.Method != http.MethodGet && x.r.Method != http.MethodHead:
		x.otherMethod()
	case request.Kind == link.KindHealth:
		x.text(http.StatusOK, "ok")
	case request.Kind == link.KindReady:
		x.readiness()
	case !x.admit(seat):
	case errors.Is(err, link.ErrUnknown):
		x.text(http.StatusNotFound, "not found")
	case err != nil:
		x.text(http.StatusBadRequest, err.Error())
	default:
		x.answer(request)
	}
}

func (x *exchange) otherMethod() {
	const methods = "GET, HEAD, OPTIONS"
	h := x.w.Header()
	h.Set("Allow", methods)
	if x.r.Method != http.MethodOptions {
		x.text(http.StatusMethodNotAllowed, "the download port only reads; publish with spate put")
		return
	}
	h.Set("Access-Control-Allow-Methods", methods)
	h.Set("Access-Control-Allow-Headers", "Range, If-Range, If-Match, If-None-Match, If-Modified-Since, If-Unmodified-Since, *")
	h.Set("Access-Control-Max-Age", "86400")
	x.writeHeader(http.StatusNoContent)
}

func (x *exchange) readiness() {
	err := x.ignorance(x.cfg.Catalog.State())
	if err == nil && x.cfg.Ready != nil {
		err = x.cfg.Ready()
	}
	if err != nil {
		x.retryLater(http.StatusServiceUnavailable, err.Error(), time.Second)
		return
	}
	x.text(http.StatusOK, "ok")
}

// admit applies the limits on one client, and answers if it is over them.
func (x *exchange) admit(seat seat) bool {
	limits := x.cfg.Catalog.Settings()
	if limits.ClientConnections > 0 && seat.rank > limits.ClientConnections {
		x.w.Header().Set("Connection", "close")
		x.retryLater(http.StatusTooManyRequests, "too many connections from your address", time.Second)
		return false
	}
	if wait := x.clients.request(seat, limits.ClientRequests, limits.ClientBurst, x.now); wait > 0 {
		x.retryLater(http.StatusTooManyRequests, "too many requests from your address", wait)
		return false
	}
	return true
}

func (x *exchange) retryLater(status int, why string, wait time.Duration) {
	x.w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	x.text(status, why)
}

// unavailable answers 503 in place of whatever was being prepared. The cause
// may name paths and peers, so it goes only to the log.
func (x *exchange) unavailable(err error) {
	x.logFailure(err)
	clear(x.w.Header())
	x.w.Header()["Access-Control-Allow-Origin"] = anyOrigin
	x.retryLater(http.StatusServiceUnavailable, "this server cannot get the file's bytes now", time.Second)
}

func (x *exchange) logFailure(err error) {
	if x.r.Context().Err() == nil {
		x.cfg.Log.Warn("cannot serve a download", "path", x.r.URL.Path, "err", err)
	}
}

func (x *exchange) text(status int, message string) {
	h := x.w.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore
	x.writeHeader(status)
	_, _ = io.WriteString(x.w, message+"\n")
}

func (x *exchange) writeHeader(status int) {
	x.status = status
	x.w.WriteHeader(status)
}

// Write sends body bytes through net/http, and counts them.
func (x *exchange) Write(p []byte) (int, error) {
	n, err := x.w.Write(p)
	x.progress(n)
	return n, err
}

func (x *exchange) progress(n int) {
	x.sent += int64(n)
	x.meter.sent.Add(int64(n))
}

// record leaves out the query, which may hold a signature.
func (x *exchange) record() {
	x.meter.responses[x.status/100].Add(1)
	if x.cfg.AccessLog == nil {
		return
	}
	x.cfg.AccessLog.LogAttrs(x.r.Context(), slog.LevelInfo, "request",
		slog.String("client", x.client.String()),
		slog.String("method", x.r.Method),
		slog.String("path", x.r.URL.Path),
		slog.String("range", x.r.Header.Get("Range")),
		slog.Int("status", x.status),
		slog.Int64("bytes", x.sent),
		slog.Duration("took", time.Since(x.now)),
		slog.String("location", withoutQuery(x.w.Header().Get("Location"))),
		slog.String("agent", x.r.UserAgent()))
}
