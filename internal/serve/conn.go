package serve

import (
	"crypto/tls"
	"io"
	"net/netip"
	"sync/atomic"
	"time"
)

// tlsHandshake is the first byte of a TLS connection, and of no HTTP request.
const tlsHandshake = 0x16

// conn is a connection as net/http sees it: plain text, whether or not there is
// TLS beneath. A download writes its body to it directly; see output.
type conn struct {
	*socket
	peer netip.Addr
	seat seat // zero for a trusted proxy, whose clients take one for each request

	tlsConfig *tls.Config // nil once it is known whether the client speaks TLS
	tls       atomic.Pointer[tls.Conn]
	out       output
}

func (c *conn) proxied() bool { return c.seat.client == nil }
func (c *conn) secure() bool  { return c.tls.Load() != nil }

func (c *conn) stream() io.ReadWriter {
	if t := c.tls.Load(); t != nil {
		return t
	}
	return c.socket
}

func (c *conn) Read(p []byte) (int, error) {
	if c.tlsConfig != nil {
		first, err := c.peek()
		if err != nil {
			return 0, err
		}
		if first == tlsHandshake {
			c.tls.Store(tls.Server(c.socket, c.tlsConfig))
		}
		c.tlsConfig = nil
	}
	return c.stream().Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if c.out.buffer != nil {
		c.out.pending = append(c.out.pending, p...)
		return len(p), nil
	}
	return c.stream().Write(p)
}

// alreadySent stands for body bytes that went to the connection directly.
// net/http must count them to keep the connection alive. Passing it the body
// itself would also work, but it holds a 32 KiB buffer for as long as that takes.
type alreadySent int64

func (alreadySent) Read([]byte) (int, error) { return 0, io.EOF }

func (c *conn) ReadFrom(r io.Reader) (int64, error) {
	if n, ok := r.(alreadySent); ok {
		return int64(n), nil
	}
	return io.Copy(c.stream(), r)
}

// SetWriteDeadline does nothing: the socket keeps its own.
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) Close() error {
	c.closing.Store(true)
	if t := c.tls.Load(); t != nil {
		return t.Close()
	}
	return c.socket.Close()
}
