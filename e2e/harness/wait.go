//go:build linux

package harness

import (
	"context"
	"fmt"
	"time"
)

// Patience bounds a wait for something that should take moments. It is long,
// so that a loaded machine fails no test.
const Patience = 60 * time.Second

// Until calls check until it returns nil. If ctx ends or Patience runs out
// first, it returns check's last error.
func Until(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pause):
		}
	}
}
