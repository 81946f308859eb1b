package client

import (
	"cmp"
	"context"

	"spate/proto/pb"
)

// attendance is the stream that keeps an upload alive and reports its spread.
type attendance struct {
	attended context.Context // ends when the upload is lost, which stops the packer
	lose     context.CancelCauseFunc

	cancel context.CancelFunc
	done   chan struct{}
	err    error // nil if the upload is ready; set before done is closed
}

// attend follows the upload until it is ready, or until stopAttending.
func (u *upload) attend() {
	ctx, cancel := context.WithCancel(u.attended)
	u.cancel, u.done = cancel, make(chan struct{})
	go func() {
		defer close(u.done)
		if u.err = u.client.call(ctx, u.follow); u.err != nil && ctx.Err() == nil {
			u.lose(u.err)
		}
	}()
}

func (u *upload) follow(ctx context.Context, t *try) error {
	stream, err := t.publisher().Attend(ctx, &pb.UploadRequest{Upload: u.record.Id})
	if err != nil {
		return err
	}
	ready := false
	err = receiveAll(t, stream, func(spread *pb.Spread) error {
		u.report(func(p *Progress) { p.Spread = spread })
		ready = spread.Ready
		return nil
	})
	if ready {
		return nil
	}
	return cmp.Or(err, errEnded)
}

func (a *attendance) awaitReady() error {
	<-a.done
	return a.err
}

func (a *attendance) stopAttending() {
	if a.done != nil {
		a.cancel()
		<-a.done
	}
}
