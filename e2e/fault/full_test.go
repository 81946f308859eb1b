//go:build linux

package fault

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/proto/pb"
)

func (w *world) awaitFull(d *harness.Daemon) {
	w.t.Helper()
	w.check(w.UntilStatus(w.ctx, func(status *harness.Status) error {
		if trouble := d.In(status).Trouble; !strings.Contains(trouble, "disk full") {
			return fmt.Errorf("the trouble of %s is %q", d.Name, trouble)
		}
		return nil
	}))
}

func TestFullNodeServesRestartsAndResumes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 1, disks: true})
	node, old, lost, fresh := w.Nodes()[0], noise(1, mib), noise(2, mib), noise(3, mib)
	w.put("old", old)
	w.put("lost", lost)
	node.Kill()
	w.check(os.Remove(nameOf(lost).on(node))) // which the next start has to record
	w.check(w.disks[node].fill())
	w.start(node)
	w.awaitFull(node)
	w.serves("old", old, node)

	w.put("fresh", fresh)
	w.serves("fresh", fresh, w.Coordinators()...)
	w.check(w.disks[node].empty())
	w.eventually(func() error { return holds(node, []chunkName{nameOf(lost), nameOf(fresh)}) })
}

func TestFullCoordinatorOutlivesAnElectionAndARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 1, disks: true})
	w.put("file", []byte("file"))
	leader := w.leader()
	victim := without(w.Coordinators(), leader)[0]
	w.check(w.disks[victim].fill())
	admin, err := w.Client()
	w.check(err)
	defer admin.Close()
	// The log's entries use up the pages that raft's file has spare.
	w.eventually(func() error {
		for range 20 {
			_, err := admin.Admin.SetConfig(w.ctx, &pb.Setting{Key: "retain.versions", Value: "5"})
			w.check(err)
		}
		if !strings.Contains(victim.Log(), "failed to append to logs") {
			return errors.New("raft still has room")
		}
		return nil
	})

	stop := w.keepRedirecting("file", []*harness.Daemon{victim})
	w.check(leader.Restart(w.ctx))
	w.put("during", []byte("during"))
	stop()
	w.check(victim.Restart(w.ctx))
	if a, err := w.get(w.ctx, victim.URL("file")); !a.found() {
		t.Errorf("after a restart on a full disk, %s answered %d: %v", victim.Name, a.status, err)
	}
	w.check(w.disks[victim].empty())
	w.eventually(func() error { return holds(victim, []chunkName{nameOf([]byte("during"))}) })
}
