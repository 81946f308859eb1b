//go:build linux

package fault

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"spate/e2e/harness"
	"spate/internal/chunk"
)

// blackout cuts the power of all the daemons at one moment.
func (w *world) blackout() {
	w.t.Helper()
	for _, d := range w.Daemons() {
		d.Freeze()
	}
	kill(w.Daemons()...)
	for _, d := range w.Daemons() {
		w.check(w.disks[d].cutPower(w.ctx))
	}
}

// Each side starts without the other, so that it cannot fetch what it lost.
func TestPowerLossKeepsWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 2, disks: true})
	published := map[string][]byte{}
	for round, size := range []int{kib, chunk.MaxSize + 100} {
		data := noise(uint64(round), size)
		number := w.put("file", data) // It returns when every node has reported it.
		w.blackout()
		if number != uint64(round+1) {
			t.Fatalf("put %d made version %d", round+1, number)
		}
		published["file"], published[versioned(number, "file")] = data, data

		chunks := namesOf(data)
		for _, node := range w.Nodes() {
			w.check(holds(node, chunks))
		}
		w.heldByAMajority(chunks)
		for _, side := range [][]*harness.Daemon{w.Nodes(), w.Coordinators()} {
			w.start(side...)
			for path, data := range published {
				w.serves(path, data, side...)
			}
			kill(side...)
		}

		// Raft's log must bear the catalog out by itself.
		for _, d := range without(w.Coordinators(), w.Coordinators()[round]) {
			w.check(os.Remove(filepath.Join(d.Dir, "catalog.db")))
		}
		w.start(w.Daemons()...)
		w.settle()
		if list, err := w.versions(w.ctx, "file"); err != nil || len(list) != round+1 {
			t.Fatalf("after the power cut the versions are %v: %v", list, err)
		}
	}
}

func (w *world) heldByAMajority(chunks []chunkName) {
	w.t.Helper()
	lacking := slices.DeleteFunc(w.Coordinators(), func(d *harness.Daemon) bool { return holds(d, chunks) == nil })
	if 2*len(lacking) > len(w.Coordinators()) {
		w.t.Fatalf("the put was acknowledged, but %d coordinators lack its chunks", len(lacking))
	}
}
