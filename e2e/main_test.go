//go:build linux

// Package e2e checks Spate as a user would: real processes, through the command
// line and the download port.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"spate/e2e/harness"
)

var (
	sharedCluster *harness.Cluster
	startShared   = sync.OnceValue(func() (err error) {
		if err = harness.DependOnSources(); err == nil {
			sharedCluster, err = harness.Start(context.Background(), harness.Grid(1, 2, 2))
		}
		return err
	})
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more can run than there are cores.
	_ = flag.Set("test.parallel", "4")
	code := m.Run()
	if sharedCluster != nil {
		if code != 0 {
			sharedCluster.DumpLogs(os.Stdout)
		}
		if err := sharedCluster.Close(); err != nil {
			fmt.Println("the shared cluster:", err)
			code = 1
		}
	}
	harness.Cleanup()
	os.Exit(code)
}

// shared runs the test in parallel on the common cluster: one coordinator, and
// two IDCs of two nodes. The test must keep to a folder of its own, and may not
// touch daemons or settings, nor count on the cluster's totals.
func shared(t *testing.T) site {
	t.Helper()
	t.Parallel()
	harness.Check(t, startShared())
	return site{Cluster: sharedCluster, t: t, cli: sharedCluster.CLI}
}

// own runs the test in parallel on a cluster of its own.
func own(t *testing.T, shape harness.Shape) site {
	t.Helper()
	t.Parallel()
	c := harness.New(t, shape)
	return site{Cluster: c, t: t, cli: c.CLI}
}
