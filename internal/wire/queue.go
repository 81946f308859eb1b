package wire

import (
	"context"
	"errors"
	"net"
	"time"
)

// queue is the listener of one protocol.
type queue struct {
	addr   net.Addr
	conns  chan *Conn
	closed <-chan struct{}
	close  context.CancelFunc
}

// newQueue returns a queue that also closes when ctx ends.
func newQueue(ctx context.Context, addr net.Addr) *queue {
	ctx, cancel := context.WithCancel(ctx)
	return &queue{addr: addr, conns: make(chan *Conn), closed: ctx.Done(), close: cancel}
}

// offer hands c to Accept, or else closes it. It waits a while, because a
// daemon opens its port before it has started all its servers.
func (q *queue) offer(c *Conn) error {
	select {
	case q.conns <- c:
		return nil
	case <-q.closed:
		return c.Close()
	case <-time.After(handshakeTimeout):
		return errors.Join(errors.New("this daemon is not serving the client's protocol"), c.Close())
	}
}

func (q *queue) Accept() (net.Conn, error) {
	select {
	case c := <-q.conns:
		return c, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *queue) Addr() net.Addr { return q.addr }

func (q *queue) Close() error {
	q.close()
	return nil
}
