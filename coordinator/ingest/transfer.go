package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"spate/internal/name"
	"spate/internal/wire"
)

// maxQueued bounds the commands that wait for a transfer to end. It is room for
// hours of NOOPs.
const maxQueued = 1024

// connect tells the client to go ahead, and returns the data connection.
type connect func(context.Context) (net.Conn, error)

// transfer runs job while it watches the control connection. The context of job
// ends if the client aborts, quits or hangs up; other commands wait their turn.
func (s *session) transfer(ctx context.Context, job func(context.Context, connect) reply) reply {
	defer s.closeData()
	switch {
	case !s.protected && !s.onLoopback():
		return say(521, "data needs TLS: use PBSZ 0 and PROT P")
	case s.data == nil:
		return say(425, "EPSV or PASV must come first")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan reply, 1)
	go func() { done <- job(ctx, s.connect) }()
	for i := 0; ; i++ { // Commands left over from an earlier transfer count too.
		if i == len(s.queue) {
			select {
			case r := <-done:
				return r
			case cmd := <-s.control.next():
				s.queue = append(s.queue, s.control.took(cmd))
			}
		}
		if i == maxQueued {
			s.queue[i] = command{err: errors.New("too many commands came during a transfer")}
		}
		if err := s.queue[i].interruption(); err != nil {
			cancel(brokeOff(err))
			return <-done
		}
	}
}

// interruption says why a command ends a running transfer, if it does. RFC 959
// lets a transfer finish after QUIT, but a client that has failed closes its
// data connection and quits, and that would look like a whole file.
func (c command) interruption() error {
	if c.verb == "ABOR" || c.verb == "QUIT" {
		return fmt.Errorf("the client sent %s", c.verb)
	}
	return c.err
}

func (s *session) connect(ctx context.Context) (net.Conn, error) {
	s.control.send(say(150, "using the data connection"))
	select {
	case <-s.data.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return s.data.conn, s.data.err
}

// abor comes to run after the transfer that it ended has been answered.
func (s *session) abor(context.Context, string) reply {
	s.closeData()
	return say(226, "no transfer is running")
}

func (s *session) stor(ctx context.Context, path name.Path) reply {
	return s.transfer(ctx, func(ctx context.Context, connect connect) reply {
		receipt, err := s.drive.store(ctx, path, func(ctx context.Context) (body, error) {
			conn, err := connect(ctx)
			return settling{conn, ctx, s.server.timing.settle}, err
		})
		if err != nil {
			return failure(err)
		}
		e := receipt.Outcome.Event
		return say(226, "version %d of %s is live; the file's SHA-256 is %s", e.Version, e.Subject, receipt.SHA256)
	})
}

// settling holds back the end of a file. A client that gives up or dies closes
// its data connection just as one that has finished does, and the difference
// shows on the control connection only a moment later.
type settling struct {
	net.Conn
	ctx  context.Context
	wait time.Duration
}

func (c settling) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure, not the end.
		return n, err
	}
	c.Close() // The client may wait for this before it says anything.
	if err := wire.Sleep(c.ctx, c.wait); err != nil {
		return n, err
	}
	return n, io.EOF
}
