package inventory

import (
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/store"
	"spate/proto/pb"
)

// rig is an inventory whose chunks are single letters, and whose loops the test
// steps itself.
type rig struct {
	*testing.T
	*Inventory
}

func newRig(t *testing.T) rig {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	replica, err1 := catalog.OpenReplica(filepath.Join(dir, "catalog.db"), log)
	chunks, err2 := store.Open(dir, 0, log)
	if err1 != nil || err2 != nil {
		t.Fatal(err1, err2)
	}
	t.Cleanup(func() { _, _ = replica.Close(), chunks.Close() })
	r := rig{t, New(replica, chunks, nil, log)}
	r.edit(func(e *catalog.Edit) { e.Put(&pb.Cluster{Epoch: 1}) })
	return r
}

func (r rig) edit(change func(*catalog.Edit)) {
	e := r.catalog.State().Edit()
	change(e)
	r.catalog.Apply(e.Change(), 0)
}

func (r rig) arrive(data []byte) {
	if err := r.store.Put(chunk.Sum(data), data, store.Extras{}); err != nil {
		r.Fatal(err)
	}
}

func (r rig) arriveAll(letters string) {
	for piece := range slices.Chunk([]byte(letters), 1) {
		r.arrive(piece)
	}
}

func (r rig) encode(letters string) []byte {
	m := manifest.Manifest{Files: []manifest.File{{Size: int64(len(letters))}}}
	for i := range len(letters) {
		m.Chunks = append(m.Chunks, chunk.Sum([]byte{letters[i]}))
		m.Files[0].Extents = append(m.Files[0].Extents, manifest.Extent{Chunk: uint32(i), Length: 1})
	}
	encoded, err := m.Encode()
	if err != nil {
		r.Fatal(err)
	}
	return encoded
}

func (r rig) publish(number uint64, content *pb.Content) {
	r.edit(func(e *catalog.Edit) {
		e.Put(&pb.Release{Name: "r", Live: number})
		for _, v := range slices.Collect(e.Versions("r")) {
			e.Put(v)
		}
		e.Put(&pb.Version{Release: "r", Number: number, Id: number, Content: content, LiveAt: timestamppb.Now()})
	})
}

func (r rig) collect(number uint64) {
	r.edit(func(e *catalog.Edit) { e.Delete(&pb.Version{Release: "r", Number: number, Id: number}) })
}

func (r rig) wantAfterSweep(want string) {
	r.Helper()
	for h, content := range r.readable() {
		r.read(h, content)
	}
	r.releaseEnded()
	r.remove(r.due)
	got := slices.DeleteFunc([]byte("abcdef"), func(b byte) bool { return !r.store.Has(chunk.Sum([]byte{b}).ID) })
	if string(got) != want {
		r.Fatalf("the store has %q; want %q", got, want)
	}
}

func TestTheSweepLeavesWhatAVersionOrADownloadNeeds(t *testing.T) {
	r := newRig(t)
	r.publish(1, &pb.Content{Inline: r.encode("abc")})
	r.publish(2, &pb.Content{Inline: r.encode("cd")})
	r.arriveAll("abcde") // e is a stray, which the catalog may be about to name
	unpin := r.Pin(1)
	r.collect(1)
	r.wantAfterSweep("abcde")
	unpin()
	r.wantAfterSweep("cde")
	r.unwanted[chunk.Sum([]byte("e")).ID] = time.Now()
	r.wantAfterSweep("cd")
}

func TestNothingIsSweptWhileAManifestIsUnread(t *testing.T) {
	r := newRig(t)
	r.publish(1, &pb.Content{Inline: r.encode("ab")})
	r.arriveAll("ab")
	large := r.encode("b")
	r.publish(2, &pb.Content{Chunks: chunk.EncodeRefs(chunk.Sum(large))})
	r.collect(1)
	r.wantAfterSweep("ab")
	if r.Complete(2) {
		t.Fatal("a version is complete without its manifest")
	}
	r.arrive(large)
	if r.wantAfterSweep("b"); !r.Complete(2) {
		t.Fatal("a version is incomplete with all its chunks")
	}
}

func TestARestoredCatalogDoesNotEmptyTheStore(t *testing.T) {
	r := newRig(t)
	r.publish(1, &pb.Content{Inline: r.encode("ab")})
	r.arriveAll("ab")
	r.catalog.Replace(catalog.New(1000, catalog.Wrap(&pb.Cluster{Epoch: 2})), 0)
	r.wantAfterSweep("ab")
}

func TestALostCatalogDoesNotEmptyTheStore(t *testing.T) {
	r := newRig(t)
	r.catalog.Replace(catalog.New(0), 0)
	r.arriveAll("a")
	r.unwanted[chunk.Sum([]byte("a")).ID] = time.Now()
	r.Evict(1)
	r.wantAfterSweep("a")
}

func TestEvictionTakesTheOldestVersionsAndNeverTheLiveOne(t *testing.T) {
	r := newRig(t)
	for i, letters := range []string{"ad", "bd", "cd"} {
		r.publish(uint64(i+1), &pb.Content{Inline: r.encode(letters)})
	}
	r.arriveAll("abcd")
	if spare := r.Spare(); spare != 2 {
		t.Fatalf("%d bytes are spare; want 2", spare)
	}
	r.Evict(1)
	r.wantAfterSweep("bcd")
	unpin := r.Pin(2)
	if r.Evict(100) {
		t.Fatal("a chunk was evicted under a download")
	}
	unpin()
	r.Evict(100)
	r.wantAfterSweep("cd")
}

func TestAWatcherTellsEverythingOnceAndThenOnlyChanges(t *testing.T) {
	r := newRig(t)
	r.publish(1, &pb.Content{Inline: r.encode("ab")})
	r.arriveAll("a")
	w := r.Watch()
	defer w.Close()
	want := func(have string, incomplete, complete []uint64) {
		t.Helper()
		report := new(pb.Report)
		w.Fill(report)
		if !slices.Equal(report.Have, chunk.EncodeIDs(chunk.Sum([]byte(have)).ID)[:32*len(have)]) ||
			!slices.Equal(report.Incomplete, incomplete) || !slices.Equal(report.Complete, complete) {
			t.Fatalf("report = %v; want %q, incomplete %v, complete %v", report, have, incomplete, complete)
		}
	}
	want("a", []uint64{1}, nil)
	want("", nil, nil)
	r.arriveAll("b")
	want("b", nil, []uint64{1})
}
