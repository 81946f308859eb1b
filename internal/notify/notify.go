// Package notify wakes goroutines that wait for something to change.
package notify

import (
	"context"
	"sync"
)

// Broadcast wakes every waiter at once. The zero Broadcast is ready.
type Broadcast struct {
	mu sync.Mutex
	ch chan struct{}
}

// Next returns a channel that the next Send closes. Call it before looking at
// the state, so that no change is missed.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

// Send announces a change.
func (b *Broadcast) Send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}

// Until waits until done, asked after each change, is true.
func (b *Broadcast) Until(ctx context.Context, done func() bool) error {
	for {
		next := b.Next()
		if done() {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Flag wakes one worker, now or when it next receives. Raises do not add up.
type Flag chan struct{}

// NewFlag returns a flag that is down.
func NewFlag() Flag { return make(Flag, 1) }

// Raise never blocks.
func (f Flag) Raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}
