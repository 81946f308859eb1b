//go:build linux

package fault

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
	"spate/internal/chunk"
	"spate/internal/wire"
	"spate/proto/pb"
)

// spoilers are the ways for a daemon's chunk file to go bad.
var spoilers = map[string]func(w *world, d *harness.Daemon, path string){
	"flipped":   func(w *world, _ *harness.Daemon, path string) { w.check(flip(path, 12345, false)) },
	"truncated": func(w *world, _ *harness.Daemon, path string) { w.check(os.Truncate(path, 100)) },
	"deleted":   func(w *world, _ *harness.Daemon, path string) { w.check(os.Remove(path)) },
	"silently flipped": func(w *world, d *harness.Daemon, path string) {
		d.Kill()
		w.check(flip(path, 12345, true))
		w.start(d)
		w.settle()
	},
}

func TestBadChunkOnANodeIsReplacedFromItsIDC(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 2})
	victim, data := w.Nodes()[0], noise(1, mib)
	w.put("file", data)
	w.serves("file", data, victim) // It is now trusted, and open.
	for _, how := range slices.Sorted(maps.Keys(spoilers)) {
		t.Log(how)
		before := victim.In(w.status())
		spoilers[how](w, victim, nameOf(data).on(victim))
		w.serves("file", data, victim)
		w.eventually(func() error { return holds(victim, []chunkName{nameOf(data)}) })
		w.fetched(victim, before, mib)
	}
}

func TestScrubFindsWhatNobodyReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 1})
	node, data := w.Nodes()[0], noise(1, mib)
	w.put("file", data)
	spoilers["silently flipped"](w, node, nameOf(data).on(node))
	w.eventually(func() error { return holds(node, []chunkName{nameOf(data)}) })
}

func TestDeletedDirectoriesAreFilledAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 1})
	node, data := w.Nodes()[0], noise(1, mib)
	w.put("file", data)
	for _, dir := range []string{"chunks", "tmp", "zstd"} {
		w.check(os.RemoveAll(filepath.Join(node.Dir, dir)))
	}
	w.eventually(func() error { return holds(node, namesOf(data)) })
}

// With no good copy in reach, a download gets as far as the bad chunk.
func TestBadChunkNeverEndsAsACompleteResponse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 1})
	node, data := w.Nodes()[0], noise(1, chunk.MaxSize+mib)
	w.put("file", data)
	kill(w.Coordinators()...)
	first, last := nameOf(data[:chunk.MaxSize]), nameOf(data[chunk.MaxSize:])
	w.check(holds(node, []chunkName{first, last}))
	w.check(flip(last.on(node), 8*mib-1, false))

	a, err := w.get(w.ctx, node.URL("file"))
	if !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.Equal(a.body, data[:chunk.MaxSize]) {
		t.Fatalf("the download ended with %v after %d bytes, want it cut off after the good chunk", err, len(a.body))
	}
	w.start(w.Coordinators()...)
	w.serves("file", data, node)
}

// The source trusts its copy, so only the receiver's check stands in the way.
func TestBadBytesAreNotStoredByTheNextHop(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 2})
	source, receiver, data := w.Nodes()[0], w.Nodes()[1], noise(1, mib)
	receiver.Kill()
	w.put("file", data)
	w.check(flip(nameOf(data).on(source), 12345, true))
	w.start(receiver)
	w.settle()
	w.serves("file", data, receiver)
	w.check(holds(receiver, []chunkName{nameOf(data)}))
	// The receiver's complaint must mend the source too, before its trust runs out.
	w.eventually(func() error { return holds(source, []chunkName{nameOf(data)}) })
}

func TestCoordinatorsRepairFromEachOtherOrFromANode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 1})
	data := noise(1, mib)
	c, node, all := nameOf(data), w.Nodes()[0], w.Coordinators()
	mended := func() {
		t.Helper()
		for _, d := range all {
			w.eventually(func() error { return holds(d, []chunkName{c}) })
		}
	}
	w.put("file", data)
	mended()

	node.Kill()
	w.awaitServingItself(all[0], "file")
	w.check(flip(c.on(all[0]), 12345, false))
	w.serves("file", data, all[0])
	mended()

	w.start(node)
	for _, d := range all {
		w.check(flip(c.on(d), 12345, false))
	}
	mended()
}

func TestLostOrDamagedDatabasesAreRebuilt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 1, idcs: 1, nodesEach: 1})
	node, data := w.Nodes()[0], noise(1, mib)
	w.put("file", data)
	ruins := []func(string) error{
		os.Remove,
		func(path string) error { return os.Truncate(path, 3*int64(os.Getpagesize())) },
		func(path string) error { return scramble(path, 0, 1) },
		func(path string) error { return scramble(path, 2, 40) }, // past the meta pages
	}
	for _, ruin := range ruins {
		for _, d := range w.Daemons() {
			before, err := os.Stat(nameOf(data).on(d))
			w.check(err)
			d.Kill()
			for _, db := range databases {
				w.check(ruin(filepath.Join(d.Dir, db)))
			}
			w.start(d)
			w.check(w.awaitReady(d))
			w.settle()
			w.serves("file", data, node)
			if after, err := os.Stat(nameOf(data).on(d)); err != nil || !after.ModTime().Equal(before.ModTime()) {
				t.Fatalf("%s did not keep its chunk: %v", d.Name, err)
			}
		}
	}
}

// Raft rebuilds a catalog by going through its history, in which a live file
// does not exist yet and a removed one still does.
func TestRebuildingCoordinatorNeverAnswersFromThePast(t *testing.T) {
	t.Parallel()
	w := newWorld(t, layout{coordinators: 3, idcs: 1, nodesEach: 1})
	w.put("removed", []byte("removed"))
	admin, err := w.Client()
	w.check(err)
	defer admin.Close()
	for n := range 100 {
		_, err := admin.Admin.SetConfig(w.ctx, &pb.Setting{Key: "retain.versions", Value: strconv.Itoa(n)})
		w.check(err)
	}
	w.spate("rm", "removed")
	w.put("live", []byte("live"))

	victim := without(w.Coordinators(), w.leader())[0]
	victim.Kill()
	w.check(os.Remove(filepath.Join(victim.Dir, "catalog.db")))
	var starting errgroup.Group
	starting.Go(func() error { return victim.Start(w.ctx) })
	defer func() { w.check(starting.Wait()) }()
	ctx, cancel := context.WithTimeout(w.ctx, harness.Patience)
	defer cancel()
	for rebuilt := false; !rebuilt; w.check(wire.Sleep(ctx, time.Millisecond)) {
		removed, _ := w.get(ctx, victim.URL("removed")) // It fails until the port is open.
		live, _ := w.get(ctx, victim.URL("live"))
		if removed.found() || live.status == http.StatusNotFound {
			t.Fatalf("the removed file got %d, and the live one %d", removed.status, live.status)
		}
		rebuilt = live.found()
	}
}

func (a answer) found() bool { return a.status == http.StatusOK || a.status == http.StatusFound }
