//go:build linux

package harness

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Main runs a package's tests and cleans up. Call it from TestMain.
func Main(m *testing.M) {
	defer Cleanup()
	m.Run()
}

// Shared is a cluster that a package's tests have in common.
type Shared struct {
	start   func() error
	cluster *Cluster
}

// Share returns a cluster that starts on first use.
func Share(shape Shape) *Shared {
	s := new(Shared)
	s.start = sync.OnceValue(func() (err error) {
		if err = DependOnSources(); err == nil {
			s.cluster, err = Start(context.Background(), shape)
		}
		return err
	})
	return s
}

// Get returns the running cluster, or ends the test.
func (s *Shared) Get(t testing.TB) *Cluster {
	t.Helper()
	Check(t, s.start())
	return s.cluster
}

// Main takes the place of the function Main, and closes the cluster too.
func (s *Shared) Main(m *testing.M) {
	// The tests mostly wait, so more can run than there are cores.
	_ = flag.Set("test.parallel", "4")
	code := m.Run()
	if s.cluster != nil {
		if code != 0 {
			s.cluster.DumpLogs(os.Stdout)
		}
		if err := s.cluster.Close(); err != nil {
			fmt.Println("the shared cluster:", err)
			code = 1
		}
	}
	Cleanup()
	os.Exit(code)
}

// New starts a cluster that lasts as long as the test.
func New(t testing.TB, shape Shape) *Cluster {
	t.Helper()
	Check(t, DependOnSources())
	c, err := Start(t.Context(), shape)
	Check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			c.DumpLogs(t.Output())
		}
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually ends the test unless check returns nil within Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	Check(t, Until(t.Context(), check))
}

// Need returns the path of a program. Without it the test is skipped, or fails
// when $CI is true.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Unable(t, program+" is not installed")
	}
	return path
}

// Unable skips a test that this machine cannot run, or fails it when $CI is true.
func Unable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// DependOnSources keeps `go test` from reusing a result after the product has
// changed. It sees the directories that a test reads, but not what a test builds.
var DependOnSources = sync.OnceValue(func() error {
	root, err := ModuleRoot()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	})
})
