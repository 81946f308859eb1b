//go:build linux

// Package recovery checks what an operator does when servers are lost, moved,
// full or restored, on real processes.
package recovery

import (
	"flag"
	"testing"

	"spate/e2e/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for timeouts, so more can run than there are cores.
	_ = flag.Set("test.parallel", "6")
	harness.Main(m)
}
