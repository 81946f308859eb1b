package wire

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 2 * time.Second
	jitter       = 0.25
)

// Backoff returns the wait before retry number attempt, counted from 0: 50 ms
// doubling to 2 s, less up to a quarter at random.
func Backoff(attempt int) time.Duration {
	d := firstBackoff
	for ; attempt > 0 && d < maxBackoff; attempt-- {
		d *= 2
	}
	return time.Duration(float64(min(d, maxBackoff)) * (1 - jitter*rand.Float64()))
}

// Sleep waits for d, or until ctx ends and then returns its error.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
