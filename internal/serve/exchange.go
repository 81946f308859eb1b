package serve

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"spate/internal/link"
)

// Header values that never change are shared, to spare each response a slice.
var (
	noSniff = []string{"nosniff"}
	noBody  = []string{"0"}
	noStore = []string{"no-store"}
)

// exchange is one request and its response.
type exchange struct {
	*Server
	w      response
	r      *http.Request
	ctx    context.Context // ends when the client has left
	now    time.Time
	peer   netip.Addr
	client netip.Addr // the peer, or whom it forwards for
	secure bool       // the client speaks HTTPS, to this server or to a proxy
	sent   int64
}

// handle answers, and counts the request against seat unless it came by proxy.
func (x *exchange) handle(seat seat) {
	if seat.client == nil {
		x.client, x.secure = x.forwarded(x.r.Header, x.peer, x.secure)
		seat = x.clients.enter(x.client)
		defer x.clients.leave(seat)
	}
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
	x.w.WriteHeader(http.StatusNoContent)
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
		x.w.last = true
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
	x.w.Header().Set("Access-Control-Expose-Headers", "Retry-After")
	x.text(status, why)
}

// unavailable answers 503 in place of whatever was being prepared. The cause
// may name paths and peers, so it goes only to the log.
func (x *exchange) unavailable(err error) {
	x.logFailure(err)
	clear(x.w.Header())
	x.retryLater(http.StatusServiceUnavailable, "this server cannot get the file's bytes now", time.Second)
}

func (x *exchange) logFailure(err error) {
	if x.ctx.Err() == nil {
		x.cfg.Log.Warn("cannot serve a download", "path", x.r.URL.Path, "err", err)
	}
}

func (x *exchange) text(status int, message string) {
	h := x.w.Header()
	h.Set("Content-Type", "text/plain; charset=utf-8")
	h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore
	h.Set("Content-Length", strconv.Itoa(len(message)+1))
	x.w.WriteHeader(status)
	_, _ = x.w.Write([]byte(message + "\n"))
}

// Write sends body bytes, and counts them.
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
	x.meter.responses[x.w.status/100].Add(1)
	if x.cfg.AccessLog == nil {
		return
	}
	x.cfg.AccessLog.LogAttrs(x.ctx, slog.LevelInfo, "request",
		slog.String("client", x.client.String()),
		slog.String("method", x.r.Method),
		slog.String("path", x.r.URL.Path),
		slog.String("range", x.r.Header.Get("Range")),
		slog.Int("status", x.w.status),
		slog.Int64("bytes", x.sent),
		slog.Duration("took", time.Since(x.now)),
		slog.String("location", withoutQuery(x.w.Header().Get("Location"))),
		slog.String("agent", x.r.UserAgent()))
}
