package pack

import "context"

// freeList lends out a fixed number of buffers, each allocated on first use. A
// sync.Pool would strand one on every core.
type freeList[T any] chan *T

func newFreeList[T any](size int) freeList[T] {
	l := make(freeList[T], size)
	for range size {
		l <- nil
	}
	return l
}

func (l freeList[T]) take(ctx context.Context) (*T, error) {
	buf, _, err := receive(ctx, l)
	if buf == nil && err == nil {
		buf = new(T)
	}
	return buf, err
}

func (l freeList[T]) give(buf *T) { l <- buf }

// interruptibly stops waiting for call when ctx ends. Nothing can wake a read
// of an idle stdin, so that goroutine is left to end by itself.
func interruptibly[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

// receive is a receive from ch that gives up when ctx ends.
func receive[T any](ctx context.Context, ch <-chan T) (v T, ok bool, err error) {
	select {
	case v, ok = <-ch:
	case <-ctx.Done():
	}
	return v, ok, context.Cause(ctx)
}
