//go:build linux

// Package e2e checks Spate as a user would: real processes, through the command
// line and the download port.
package e2e

import (
	"testing"

	"spate/e2e/harness"
)

var common = harness.Share(harness.Grid(1, 2, 2))

func TestMain(m *testing.M) { common.Main(m) }

// shared runs the test in parallel on the common cluster: one coordinator, and
// two IDCs of two nodes. The test must keep to a folder of its own, and may not
// touch daemons or settings, nor count on the cluster's totals.
func shared(t *testing.T) site {
	t.Helper()
	t.Parallel()
	c := common.Get(t)
	return site{Cluster: c, t: t, cli: c.CLI}
}

// own runs the test in parallel on a cluster of its own.
func own(t *testing.T, shape harness.Shape) site {
	t.Helper()
	t.Parallel()
	c := harness.New(t, shape)
	return site{Cluster: c, t: t, cli: c.CLI}
}
