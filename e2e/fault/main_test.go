//go:build linux

package fault

import (
	"flag"
	"testing"

	"spate/e2e/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run than there are cores.
	_ = flag.Set("test.parallel", "8")
	harness.Main(m)
}
