// Package console is the web page on a coordinator's admin port. It has no
// rights of its own: each request becomes one call of the cluster's API, with
// the token that the browser sent.
package console

import (
	"embed"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/pki"
	"spate/internal/token"
)

const (
	maxRequest = 16 << 10
	// policy lets the page load only from here, and never turn a string into markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed web
var embedded embed.FS

// Console is safe for concurrent use.
type Console struct {
	address string
	ca      pki.Fingerprint
	clients pool
}

// New returns the console of the cluster ca, which has a coordinator at address.
func New(address string, ca pki.Fingerprint) *Console { return &Console{address: address, ca: ca} }

// Close ends the connections to the cluster. No request may be running.
func (c *Console) Close() { c.clients.close() }

// Mount adds the page at /, its files under /console/ and its calls under /api/.
func (c *Console) Mount(mux *http.ServeMux) {
	web, _ := fs.Sub(embedded, "web") // The name is valid.
	files := http.FileServerFS(web)
	mux.Handle("GET /{$}", guarded(files))
	mux.Handle("GET /console/{file}", guarded(http.StripPrefix("/console", files)))
	for name, call := range calls() {
		mux.Handle("POST /api/"+name, guarded(c.handler(call)))
	}
}

func guarded(next http.Handler) http.Handler {
	return gzhttp.GzipHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	}))
}

func (c *Console) handler(do call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		response, err := c.answer(w, r, do)
		if err != nil {
			http.Error(w, status.Convert(err).Message(), httpStatus(status.Code(err)))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(response)
	}
}

func (c *Console) answer(w http.ResponseWriter, r *http.Request, do call) ([]byte, error) {
	t, err := c.tokenOf(r)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "read the request: %v", err)
	}
	held := c.clients.take(t)
	response, err := do(r.Context(), held.client, request)
	if status.Code(err) == codes.Unauthenticated { // Wrong tokens must not crowd out good ones.
		held.client.Close()
	} else {
		c.clients.give(held)
	}
	return response, err
}

func (c *Console) tokenOf(r *http.Request) (token.Token, error) {
	encoded, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return token.Token{}, errors.New("no token was given")
	}
	return token.ParseRelayed(encoded, c.address, c.ca)
}

func httpStatus(code codes.Code) int {
	switch code {
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.FailedPrecondition, codes.Aborted:
		return http.StatusConflict
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
