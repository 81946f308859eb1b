package download

import (
	"context"
	"crypto/sha256"

	"golang.org/x/sync/errgroup"
)

// fetchLarge fills the partial file piece by piece, in order and several at
// once, and hashes each piece behind the download while it is still cached.
func (j *Job) fetchLarge(ctx context.Context, t target, pin int) error {
	p, err := openPartial(t)
	if err != nil {
		return err
	}
	defer p.close()
	for _, held := range p.held {
		j.done.Add(int64(held))
	}

	g, ctx := errgroup.WithContext(ctx)
	arrivals := make(chan chan struct{}, len(p.held))
	g.Go(func() error {
		defer close(arrivals)
		for i := range p.held {
			select {
			case j.ranges <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			arrived := make(chan struct{})
			arrivals <- arrived
			g.Go(func() error {
				defer func() { <-j.ranges }()
				from, to := p.piece(i)
				err := j.fetch(ctx, span{file: t.file, from: from + int64(p.held[i]), to: to, pin: pin, write: p.write})
				if err == nil {
					close(arrived)
				}
				return err
			})
		}
		return nil
	})
	h := sha256.New()
	g.Go(func() error {
		i := 0
		for arrived := range arrivals {
			select {
			case <-arrived:
			case <-ctx.Done():
				return ctx.Err()
			}
			from, to := p.piece(i)
			if err := hashRange(ctx, h, p.data, from, to); err != nil {
				return err
			}
			i++
		}
		return nil
	})
	if err := g.Wait(); err != nil {
		return err
	}
	if !t.matches(h) {
		j.moved() // The time spent hashing was no server's fault.
		p.discard()
		return errMismatch
	}
	return p.commit()
}
