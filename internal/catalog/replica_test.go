package catalog

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"spate/internal/chunk"
	"spate/internal/cluster"
	_ "spate/internal/seeded"
	"spate/proto/pb"
)

var quiet = slog.New(slog.DiscardHandler)

func same(a, b *State) bool {
	return a.Seq() == b.Seq() && slices.EqualFunc(slices.Collect(a.Records()), slices.Collect(b.Records()),
		func(x, y *pb.Record) bool { return proto.Equal(x, y) })
}

func anyRecord(t *rapid.T) proto.Message {
	id, release := rapid.Uint64Range(1, 3).Draw(t, "id"), rapid.SampledFrom([]string{"a", "a/b", "ab"}).Draw(t, "name")
	mark := rapid.Uint64Range(0, 9).Draw(t, "mark")
	return rapid.SampledFrom([]proto.Message{
		&pb.Release{Name: release, Live: mark},
		&pb.Version{Release: release, Number: id, Previous: mark},
		&pb.Upload{Id: id, Parent: mark},
		&pb.UploadChunk{Upload: id, Ref: chunk.EncodeRefs(chunk.Sum([]byte(release)))},
	}).Draw(t, "record")
}

// The three ways that a catalog travels must all give what the edits gave.
func TestChangesPagesAndTheDiskAllGiveTheSameCatalog(t *testing.T) {
	dir, runs := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		path := filepath.Join(dir, fmt.Sprint(runs))
		r, err := OpenReplica(path, quiet)
		if err != nil {
			t.Fatal(err)
		}
		for range rapid.IntRange(1, 8).Draw(t, "changes") {
			before := r.State()
			edit := before.Edit()
			for range rapid.IntRange(1, 5).Draw(t, "steps") {
				if record := anyRecord(t); rapid.IntRange(0, 2).Draw(t, "delete") == 0 {
					edit.Delete(record)
				} else {
					edit.Put(record)
				}
			}
			r.Apply(edit.Change(), uint64(edit.Seq())+100)
			if !same(r.State(), edit.State) || !same(before.Apply(before.Diff(edit.State)), edit.State) {
				t.Fatal("a change does not give the state that it was made from")
			}
		}
		want, pages := r.State(), slices.Collect(r.State().Pages(Everything))
		paged, _, err := FromPages(func() (page *pb.Page, _ error) {
			page, pages = pages[0], pages[1:]
			return page, nil
		})
		if err != nil || !same(paged, want) || r.Close() != nil {
			t.Fatalf("pages give another state: %v", err)
		}
		if r, err = OpenReplica(path, quiet); err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		if got, index := r.Position(); !same(got, want) || index != uint64(want.Seq())+100 {
			t.Fatalf("the disk gives another state, at raft index %d", index)
		}
	})
}

func TestADamagedFileIsEmptyOrRightButNeverWrong(t *testing.T) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	r, err := OpenReplica(path, quiet)
	if err != nil {
		t.Fatal(err)
	}
	edit := r.State().Edit()
	for i := range 200 {
		edit.Put(&pb.Release{Name: fmt.Sprint("games/", i), Live: uint64(i)})
	}
	r.Apply(edit.Change(), 1)
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	emptied := 0
	for page := 0; page < min(len(whole), 64<<10); page += 4096 {
		for _, at := range []int{0, 8, 10, 13, 16, 21, 25, 33, 1000, 2000} {
			damaged := slices.Clone(whole[:min(len(whole), 128<<10)])
			damaged[page+at] ^= 0x11
			path := fmt.Sprint(path, page+at) // a damaged file may stay locked
			if err := os.WriteFile(path, damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			r, err := OpenReplica(path, quiet)
			if err != nil {
				t.Fatalf("byte %d: %v", page+at, err)
			}
			if same(r.State(), New(0)) {
				emptied++
			} else if !same(r.State(), edit.State) {
				t.Fatalf("byte %d: the catalog is neither empty nor what was saved", page+at)
			}
			_ = r.Close()
		}
	}
	if emptied == 0 {
		t.Fatal("no damage was noticed")
	}
}

func TestSinceKnowsOnlyChangesThatLeadToThePresent(t *testing.T) {
	r, err := OpenReplica(filepath.Join(t.TempDir(), "catalog.db"), quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	r.Replace(New(10), 0)
	r.Apply(&pb.Change{Seq: 11}, 0)
	r.Apply(&pb.Change{Seq: 12}, 0)
	for seq, want := range map[cluster.Seq]int{9: -1, 10: 2, 11: 1, 12: 0, 13: -1} {
		if _, changes, known := r.Since(seq); known != (want >= 0) || known && len(changes) != want {
			t.Errorf("Since(%d) gives %d changes, known = %v; want %d", seq, len(changes), known, want)
		}
	}
}
