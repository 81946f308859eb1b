package serve

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// tlsHandshake is the first byte of a TLS connection, and of no HTTP request.
	tlsHandshake = 0x16
	// readSize holds the usual request. Every open connection pays for it.
	readSize = 1 << 10
	// lingerFor is how long unwanted input is read before a close. Closing on it
	// would reset the connection, and the client might lose the answer.
	lingerFor = 500 * time.Millisecond
)

// conn is one connection. Only hurry and abort are for other goroutines.
type conn struct {
	server *Server
	socket *socket
	ctx    context.Context
	cancel context.CancelFunc
	peer   netip.Addr
	seat   seat        // zero for a trusted proxy, whose clients take one for each request
	used   atomic.Bool // it has had a request

	stream  net.Conn // the socket, or TLS over it
	limited io.LimitedReader
	reader  *bufio.Reader
	header  http.Header // of the response; reused
	watch   hangupWatch
}

func newConn(s *Server, nc net.Conn) *conn {
	c := &conn{server: s, socket: newSocket(nc, s.timeouts.stall), header: http.Header{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.stream, c.watch.conn = c.socket, c
	if peer, ok := nc.RemoteAddr().(*net.TCPAddr); ok {
		c.peer = plain(peer.AddrPort().Addr())
	}
	if !s.trusts(c.peer) {
		c.seat = s.clients.enter(c.peer)
	}
	return c
}

func (c *conn) serve() {
	defer c.close()
	// Far past its cap, a client may not hold descriptors waiting for a 429.
	if limit := c.server.cfg.Catalog.Settings().ClientConnections; limit > 0 && c.seat.rank-limit > maxRefusing {
		return
	}
	if !c.await(c.server.timeouts.header) || !c.negotiate() {
		return
	}
	for c.exchange() && c.await(c.server.timeouts.idle) {
	}
}

// await gives the client some time to speak, or less if the server is draining.
// Shutdown takes the two steps in the other order, so one sees the other.
func (c *conn) await(d time.Duration) bool {
	err := c.socket.SetReadDeadline(time.Now().Add(d))
	if c.server.draining.Err() != nil {
		c.hurry()
	}
	return err == nil
}

// hurry ends a wait between requests, whose client will try again elsewhere. It
// would not after losing a first request, so that one gets a moment to arrive.
func (c *conn) hurry() {
	if c.used.Load() {
		c.interruptRead()
	} else {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.server.timeouts.last))
	}
}

// negotiate starts TLS if the client does, and the server has a certificate.
func (c *conn) negotiate() bool {
	first, err := c.socket.peek()
	if err != nil {
		return false
	}
	if first == tlsHandshake && c.server.tls != nil {
		secured := tls.Server(c.socket, c.server.tls)
		c.stream = secured
		// A handshake needs a deep stack, which a long download should not keep.
		var shaking sync.WaitGroup
		shaking.Go(func() { err = secured.Handshake() })
		if shaking.Wait(); err != nil {
			return false
		}
	}
	c.limited.R = c.stream
	c.reader = bufio.NewReaderSize(&c.limited, readSize)
	return true
}

func (c *conn) secure() bool { return c.stream != net.Conn(c.socket) }

// exchange answers one request, and reports whether another may follow.
func (c *conn) exchange() bool {
	r, refusal := c.readRequest()
	if r == nil {
		return false
	}
	c.used.Store(true)
	// No request here needs a body, so none is read: the connection ends instead.
	unread := refusal != 0 || r.ContentLength != 0
	clear(c.header)
	x := &exchange{Server: c.server, r: r, ctx: c.ctx, now: time.Now(), peer: c.peer, client: c.peer, secure: c.secure()}
	x.w = response{conn: c, request: r, date: x.now, last: unread || r.Close}
	if refusal != 0 {
		x.text(refusal, http.StatusText(refusal))
		x.record()
	} else {
		c.handle(x)
	}
	// Under load, let the other connections get this far too. Answers then leave
	// in bursts, and a reader on this machine, such as a proxy, is woken once for each.
	if x.w.status == http.StatusFound {
		runtime.Gosched()
	}
	reusable := x.w.end()
	if unread && c.socket.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, c.stream)
	}
	return reusable && c.ctx.Err() == nil
}

func (c *conn) handle(x *exchange) {
	c.watch.start()
	defer c.watch.stop()
	defer func() {
		if cause := recover(); cause != nil {
			c.server.cfg.Log.Error("panic in a download", "path", x.r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
			c.abort()
		}
	}()
	x.handle(c.seat)
}

func (c *conn) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

func (c *conn) abort() {
	c.cancel()
	_ = c.socket.Close()
}

func (c *conn) close() {
	c.cancel()
	if c.seat.client != nil {
		c.server.clients.leave(c.seat)
	}
	c.socket.closing = true
	_ = c.stream.Close()
}
