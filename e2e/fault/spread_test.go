//go:build linux

package fault

import (
	"fmt"
	"testing"

	"spate/e2e/harness"
	"spate/e2e/lab"
	"spate/internal/chunk"
)

// The router counts the bytes, so the figure owes nothing to Spate's reports.
func TestNodeKilledMidSpreadCostsLittle(t *testing.T) {
	t.Parallel()
	const chunks = 32
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 3, network: true, uplink: 400 * lab.Mbit})
	data, site, victim := noise(1, chunks*chunk.MaxSize), w.hosts[w.Nodes()[0]].Site, w.Nodes()[0]
	before, err := site.Entered()
	w.check(err)

	job, err := w.CLI.Start(w.ctx, "put", w.source(data), "big")
	w.check(err)
	w.eventually(func() error {
		if n := len(chunksOf(victim)); n < chunks/4 {
			return fmt.Errorf("%s has only %d chunks", victim.Name, n)
		}
		return nil
	})
	victim.Kill()
	if len(chunksOf(victim)) == chunks {
		t.Fatal("the spread ended before the node did")
	}
	_, err = job.Result()
	w.check(err)
	w.start(victim)
	w.settle()

	after, err := site.Entered()
	w.check(err)
	copies := float64(after-before) / float64(len(data))
	t.Logf("%.3f copies entered the IDC", copies)
	if copies > 1.1 {
		t.Errorf("%.3f copies entered the IDC, want at most 1.1", copies)
	}
	for _, node := range w.Nodes() {
		w.check(holds(node, namesOf(data)))
	}
}

func TestOnlyMissingChunksTravelAfterACrash(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 2})
	victim, missed := w.Nodes()[0], noise(2, mib)
	w.put("a/held", noise(1, mib))
	victim.Kill()
	w.put("b/missed", missed)
	before := victim.In(w.status())

	w.start(victim)
	w.eventually(func() error { return holds(victim, []chunkName{nameOf(missed)}) })
	w.fetched(victim, before, mib)
}

// fetched checks that exactly size bytes have come to a node since before, all
// from its own IDC.
func (w *world) fetched(node *harness.Daemon, before harness.Member, size int64) {
	w.t.Helper()
	w.settle()
	var now harness.Member
	w.eventually(func() error {
		if now = node.In(w.status()); now.FromIDC+now.FromCentre < before.FromIDC+before.FromCentre+size {
			return fmt.Errorf("%s has not reported fetching %d bytes", node.Name, size)
		}
		return nil
	})
	if local, paid := now.FromIDC-before.FromIDC, now.FromCentre-before.FromCentre; local != size || paid != 0 {
		w.t.Errorf("%s fetched %d bytes from its IDC and %d from the centre, want %d and none", node.Name, local, paid, size)
	}
}
