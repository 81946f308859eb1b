//go:build linux

package ingest

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
)

func TestUploadsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Shape{Coordinators: []harness.Spec{withFTP, withFTP, withFTP}})
	s, leader := onFollower(t, c)
	overHTTP, restHTTP := s.midway(s.curl("http", "-T", "-"), "http")
	overFTP, restFTP := s.midway(s.curlFTP("ftp", "-T", "-", "--ssl-reqd", "-k"), "ftp")
	leader.Kill()
	tail := random("tail", mib)
	for _, rest := range []io.WriteCloser{restHTTP, restFTP} {
		_, err := io.Copy(rest, bytes.NewReader(tail))
		harness.Check(t, err)
		harness.Check(t, rest.Close())
	}
	harness.Check(t, overHTTP.Wait())
	harness.Check(t, overFTP.Wait())
	s.serves("http", slices.Concat(random("http", 10*mib), tail))
	s.serves("ftp", slices.Concat(random("ftp", 10*mib), tail))

	// A coordinator that stops cuts its uploads off, and does not wait for them.
	for name, cmd := range map[string]*exec.Cmd{"cut-http": s.curl("cut-http", "-T", "-"), "cut-ftp": s.curlFTP("cut-ftp", "-T", "-")} {
		p, _ := s.midway(cmd, name)
		defer p.Kill()
	}
	harness.Check(t, s.door.Restart(t.Context()))
	harness.Check(t, c.Settled(t.Context()))
	if out := s.spate("ls"); strings.Contains(out, "cut-") {
		t.Errorf("ls:\n%s", out)
	}
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	t.Parallel()
	if harness.Race() {
		t.Skip("the race detector multiplies memory")
	}
	const size = 256 * mib
	for seed, upload := range []func(site) *exec.Cmd{
		func(s site) *exec.Cmd { return s.curl("large", "-T", "-") },
		func(s site) *exec.Cmd { return s.curlFTP("large", "-T", "-", "--ssl-reqd", "-k") },
	} {
		// Collecting early makes the peak show what is held, and not garbage.
		s := own(t, harness.Spec{Flags: withFTP.Flags, Env: []string{"GOGC=10"}})
		cmd := upload(s)
		cmd.Stdin = io.LimitReader(rand.NewChaCha8([32]byte{byte(seed)}), size)
		s.ok(cmd)
		peak := s.door.PeakRSS()
		if t.Logf("%s: the coordinator grew to %d MiB", cmd.Args[len(cmd.Args)-1], peak/mib); peak > size {
			t.Error("that is more than the file")
		}
	}
}
