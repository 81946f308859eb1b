package serve

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeaderBytes = 32 << 10
	// watchAfter is how long a response runs before its client is watched.
	watchAfter = time.Second
)

// readRequest returns nil if the client has left or stayed silent. For a request
// that is not acceptable it returns a stand-in and the status to refuse it with.
func (c *conn) readRequest() (r *http.Request, refusal int) {
	c.limited.N = maxHeaderBytes
	switch first, err := c.firstByte(); {
	case err != nil:
		return nil, 0
	case first == tlsHandshake: // An answer in plain HTTP lets the client say what is wrong.
		return &http.Request{URL: new(url.URL)}, http.StatusBadRequest
	}
	if arrived, _ := c.reader.Peek(c.reader.Buffered()); !bytes.Contains(arrived, []byte("\r\n\r\n")) {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.server.timeouts.header))
	}
	r, err := http.ReadRequest(c.reader)
	switch {
	case err == nil && wellFormed(r):
		return r, 0
	case c.limited.N == 0:
		refusal = http.StatusRequestHeaderFieldsTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal = http.StatusRequestTimeout
	default:
		refusal = http.StatusBadRequest
	}
	return &http.Request{URL: new(url.URL)}, refusal
}

// firstByte waits for a request, past the empty lines that RFC 9112 allows before one.
func (c *conn) firstByte() (byte, error) {
	for {
		b, err := c.reader.ReadByte()
		if err != nil {
			return 0, err
		}
		if b != '\r' && b != '\n' {
			return b, c.reader.UnreadByte()
		}
	}
}

// wellFormed makes the checks that http.ReadRequest leaves to a server. They keep
// a proxy in front from finding another end to the request than this server does.
func wellFormed(r *http.Request) bool {
	for key := range r.Header {
		if !httpguts.ValidHeaderFieldName(key) {
			return false
		}
	}
	return r.ProtoMajor == 1 && (r.Host != "" || r.ProtoMinor == 0) && httpguts.ValidHostHeader(r.Host)
}

// hangupWatch ends a connection's context if the client leaves while a response
// waits for something. A quick response pays only for setting a timer.
type hangupWatch struct {
	conn    *conn
	timer   *time.Timer
	running sync.WaitGroup

	mu      sync.Mutex // orders the two changes of the read deadline
	stopped bool
}

func (w *hangupWatch) start() {
	w.stopped = false
	w.running.Add(1)
	if w.timer == nil {
		w.timer = time.AfterFunc(watchAfter, w.watch)
	} else {
		w.timer.Reset(watchAfter)
	}
}

func (w *hangupWatch) watch() {
	defer w.running.Done()
	w.mu.Lock()
	if !w.stopped {
		_ = w.conn.socket.SetReadDeadline(time.Time{})
	}
	w.mu.Unlock()
	w.conn.limited.N = maxHeaderBytes
	if _, err := w.conn.reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.conn.cancel()
	}
}

// stop gives the connection's reader back.
func (w *hangupWatch) stop() {
	if w.timer.Stop() {
		w.running.Done()
		return
	}
	w.mu.Lock()
	w.stopped = true
	w.conn.interruptRead()
	w.mu.Unlock()
	w.running.Wait()
}
