package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/client"
	"spate/internal/pack"
)

// body is a file on its way in. Read returns io.EOF only if all of it came.
type body interface {
	io.Reader
	SetReadDeadline(time.Time) error
}

// publish is `put --now`. It calls open only once the cluster has accepted the
// upload, so that a refusal reaches the client before it sends the file. When
// publish returns, neither open nor the body is in use. size is -1 if unknown.
func (u *user) publish(ctx context.Context, o client.PutOptions, size int64, open func(context.Context) (body, error)) (*client.Receipt, error) {
	g := u.gateway
	select {
	case g.uploads <- struct{}{}:
		defer func() { <-g.uploads }()
	case <-time.After(g.timing.turn):
		return nil, status.Errorf(codes.Unavailable, "this coordinator is busy with %d uploads; try again", cap(g.uploads))
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	in := &intake{ctx: ctx, fail: cancel, stall: g.timing.stall, open: open, accepted: make(chan struct{})}
	accepted := false
	o.Now, o.OnProgress = true, func(p client.Progress) {
		if p.Spread != nil && !accepted { // The leader reports on an upload as soon as it is open.
			accepted = true
			close(in.accepted)
		}
	}
	receipt, err := u.Put(ctx, pack.Stream(in, size), o)
	if staged := (*client.StagedError)(nil); errors.As(err, &staged) {
		err = refuse("%v", staged)
	} else if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	in.close()
	if errors.Is(err, context.Canceled) { // net/http ends the context before a failed Read returns.
		err = brokeOff(cmp.Or(in.stalled, errors.New("the connection was closed")))
	}
	if err != nil {
		u.log.Info("upload failed", "name", o.Name, "err", reason(err))
		return nil, err
	}
	u.log.Info("uploaded", "name", o.Name, "size", receipt.Size, "request", receipt.RequestID)
	return receipt, nil
}

// intake is a body as Put reads it.
type intake struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	stall    time.Duration
	open     func(context.Context) (body, error)
	accepted chan struct{}

	reading sync.Mutex // held during Read
	body    body
	stalled error
}

func (in *intake) Read(p []byte) (n int, err error) {
	in.reading.Lock()
	defer in.reading.Unlock()
	select {
	case <-in.accepted:
	case <-in.ctx.Done():
	}
	if in.body == nil && in.ctx.Err() == nil {
		if in.body, err = in.open(in.ctx); err != nil {
			in.fail(err)
		}
	}
	if in.ctx.Err() != nil {
		return 0, context.Cause(in.ctx)
	}
	n, err = in.fill(p)
	if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a failure, not the end.
		in.fail(brokeOff(cmp.Or(in.stalled, err)))
	}
	return n, err
}

// fill reads until p is full, the body ends or stalls, or the upload fails. It
// leaves no deadline behind, which would cut off the wait for the outcome.
func (in *intake) fill(p []byte) (n int, err error) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(in.ctx, func() {
		defer close(interrupted)
		_ = in.body.SetReadDeadline(time.Now())
	})
	defer func() {
		if !stop() {
			<-interrupted
		}
		_ = in.body.SetReadDeadline(time.Time{})
	}()
	for n < len(p) && err == nil {
		deadline := time.Now().Add(in.stall)
		_ = in.body.SetReadDeadline(deadline)
		if in.ctx.Err() != nil {
			return n, context.Cause(in.ctx)
		}
		var more int
		more, err = in.body.Read(p[n:])
		if n += more; errors.Is(err, os.ErrDeadlineExceeded) && !time.Now().Before(deadline) {
			in.stalled = fmt.Errorf("nothing came for %v", in.stall)
		}
	}
	return n, err
}

// close ends a Read that Put has left behind, and fails any later one.
func (in *intake) close() {
	in.fail(nil)
	in.reading.Lock()
	defer in.reading.Unlock()
	in.body = nil
}
