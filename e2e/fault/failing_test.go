//go:build linux

package fault

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"spate/e2e/harness"
)

// refuseChunks makes every write of a chunk fail, by putting a file in place of
// the directory where they are first written.
func (w *world) refuseChunks(d *harness.Daemon) {
	spool := filepath.Join(d.Dir, "tmp")
	w.check(errors.Join(os.Remove(spool), os.WriteFile(spool, nil, 0o600)))
}

func TestPutGoesOnWhenTheLeadersDiskFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 1})
	w.refuseChunks(w.leader())
	data := noise(1, mib)
	w.put("file", data)
	w.serves("file", data, w.Nodes()...)
}

// The followers can vote for the version, but cannot store its bytes.
func TestPutIsNotAcknowledgedOnOneCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 1})
	for _, d := range without(w.Coordinators(), w.leader()) {
		w.refuseChunks(d)
	}
	ctx, cancel := context.WithTimeout(w.ctx, harness.Patience)
	defer cancel()
	result, err := w.CLI.Run(ctx, "put", w.source(noise(1, mib)), "file", "--now")
	if err == nil {
		t.Fatal("the put was acknowledged with only the leader holding its chunk")
	}
	if !strings.Contains(result.Stderr, "cannot store") {
		t.Errorf("the put did not say what it lacked: %v", err)
	}
}
