package serve

import (
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// response frames one HTTP/1 response. It is an http.ResponseWriter whose
// WriteHeader must be called first.
type response struct {
	conn    *conn
	request *http.Request
	date    time.Time
	last    bool // the connection closes afterwards

	status   int
	bodiless bool
	owed     int64          // of the declared length; negative with none
	chunked  io.WriteCloser // for a body of no declared length
	out      output
}

func (w *response) Header() http.Header { return w.conn.header }

func (w *response) WriteHeader(status int) {
	w.status, w.owed = status, -1
	w.bodiless = w.request.Method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified
	w.last = w.last || w.conn.server.draining.Err() != nil
	h := w.Header()
	switch length := h["Content-Length"]; {
	case w.bodiless:
		w.owed = 0
	case len(length) > 0:
		w.owed, _ = strconv.ParseInt(length[0], 10, 64)
	case w.request.ProtoMinor > 0:
		h.Set("Transfer-Encoding", "chunked")
		w.chunked = httputil.NewChunkedWriter(&w.out)
	default:
		w.last = true
	}
	if w.last {
		h.Set("Connection", "close")
	} else if w.request.ProtoMinor == 0 {
		h.Set("Connection", "keep-alive")
	}
	w.out.begin(w.conn)
	w.out.pending = w.appendHeader(w.out.pending)
}

func (w *response) appendHeader(b []byte) []byte {
	b = strconv.AppendInt(append(b, "HTTP/1.1 "...), int64(w.status), 10)
	b = append(append(b, ' '), http.StatusText(w.status)...)
	b = append(b, "\r\nAccess-Control-Allow-Origin: *\r\nDate: "...)
	b = w.date.UTC().AppendFormat(b, http.TimeFormat)
	keys := slices.AppendSeq(make([]string, 0, 16), maps.Keys(w.Header()))
	slices.Sort(keys)
	for _, key := range keys {
		for _, value := range w.Header()[key] {
			// No value can start a line of its own.
			value, _, _ = strings.Cut(value, "\r")
			value, _, _ = strings.Cut(value, "\n")
			b = append(append(append(append(b, "\r\n"...), key...), ": "...), value...)
		}
	}
	return append(b, "\r\n\r\n"...)
}

func (w *response) Write(p []byte) (int, error) {
	switch {
	case w.bodiless:
		return len(p), nil
	case w.chunked != nil:
		return w.chunked.Write(p)
	}
	w.owed -= int64(len(p))
	return w.out.Write(p)
}

// sendFile adds part of f to a body of declared length. It tells progress of the
// bytes as they go.
func (w *response) sendFile(f *os.File, offset int64, length int, progress func(int)) error {
	if w.owed > smallBody {
		w.out.preferSplice()
	}
	w.owed -= int64(length)
	return w.out.sendFile(f, offset, length, progress)
}

// end sends what is left, and reports whether the connection can carry more.
func (w *response) end() bool {
	if w.chunked != nil {
		_ = w.chunked.Close()
		_, _ = io.WriteString(&w.out, "\r\n") // no trailers; out remembers a failure
		w.owed = 0
	}
	return w.status != 0 && w.out.end() == nil && w.owed == 0 && !w.last
}
