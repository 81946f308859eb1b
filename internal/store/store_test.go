package store

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"spate/internal/chunk"
)

func open(t *testing.T, dir string, quota int64) *Store {
	t.Helper()
	s, err := Open(dir, quota, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func put(t *testing.T, s *Store, data []byte) chunk.ID {
	t.Helper()
	ref := chunk.Sum(data)
	must(t, s.Put(ref, data, Extras{Blocks: []byte("blocks")}))
	return ref.ID
}

func wantChunk(t *testing.T, s *Store, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	must(t, s.ReadAt(chunk.Sum(want).ID, got, 0))
	if !bytes.Equal(got, want) {
		t.Fatalf("a chunk of %d bytes reads back differently", len(want))
	}
}

// flip changes one bit in place, at a later time than the file had.
func flip(t *testing.T, path string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Second)))
}

func TestUncachedWritesOfAnyLengthReadBack(t *testing.T) {
	s := open(t, t.TempDir(), 0)
	buf := chunk.GetBuffer()
	for _, size := range []int{1, directAlign, WriteStep + 1, WriteStep + directAlign + 5, chunk.MaxSize} {
		for _, step := range []int{WriteStep, 100_001} {
			data := buf[:copy(buf[:], noise(byte(step), size))]
			w, err := s.Create(chunk.Sum(data))
			must(t, err)
			w.Uncached()
			for p := range slices.Chunk(data, step) {
				_, err := w.Write(p)
				must(t, err)
			}
			must(t, w.Commit(Extras{}))
			w.Close()
			wantChunk(t, s, data)
		}
	}
}

func TestWrongBytesAreNeverStored(t *testing.T) {
	dir := t.TempDir()
	s, data := open(t, dir, 0), noise(1, 1000)
	ref := chunk.Sum(data)
	for what, wrong := range map[string][]byte{"other": noise(2, 1000), "short": data[:999], "long": append(data[:1000:1000], 0)} {
		if err := s.Put(ref, wrong, Extras{}); !errors.Is(err, chunk.ErrCorrupt) || s.Has(ref.ID) {
			t.Errorf("%s bytes: err = %v, stored = %v", what, err, s.Has(ref.ID))
		}
	}
	if left, _ := os.ReadDir(filepath.Join(dir, tempDir)); len(left) > 0 || s.Pending() != 0 {
		t.Errorf("%d temporary files and %d reserved bytes are left", len(left), s.Pending())
	}
}

func TestAChunkThatChangedOnDiskIsDroppedAndReported(t *testing.T) {
	s, data := open(t, t.TempDir(), 0), noise(1, 1000)
	var told []chunk.ID
	id := put(t, s, data)
	s.OnChange(func(id chunk.ID) { told = append(told, id) })
	wantChunk(t, s, data) // now its handle is cached, and it has just passed
	flip(t, s.path(id))
	if _, err := s.Acquire(id); !errors.Is(err, ErrMissing) || s.Has(id) || !slices.Equal(told, []chunk.ID{id}) {
		t.Fatalf("err = %v, stored = %v, told of %d", err, s.Has(id), len(told))
	}
	if s.Blocks(id) == nil {
		t.Error("the block list is lost, and a copy from a node cannot bring it back")
	}
	put(t, s, data)
	wantChunk(t, s, data)
}

func TestTheScrubFindsWhatNobodyReads(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 0)
	good, rotten, deleted := put(t, s, noise(1, 100)), put(t, s, noise(2, 100)), put(t, s, noise(3, 100))
	must(t, s.Close())
	flip(t, s.path(rotten))
	s = open(t, dir, 0)
	must(t, os.Remove(s.path(deleted)))
	if rest := s.scrub(s.noticeDeleted()); len(rest) > 0 || !slices.Equal(s.IDs(), []chunk.ID{good}) {
		t.Fatalf("%d chunks are unchecked and %d stored; want only the good one", len(rest), len(s.IDs()))
	}
}

func TestALostOrDamagedDatabaseIsRebuiltFromTheChunks(t *testing.T) {
	for what, damage := range map[string]func(path string) error{
		"lost":      os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 9000) },
		"noise":     func(path string) error { return os.WriteFile(path, noise(9, 64<<10), 0o600) },
	} {
		t.Run(what, func(t *testing.T) {
			dir := t.TempDir()
			s := open(t, dir, 0)
			good, bad := put(t, s, noise(1, 5000)), put(t, s, noise(2, 5000))
			must(t, s.Close())
			flip(t, s.path(bad))
			must(t, damage(filepath.Join(dir, "chunks.db")))
			s = open(t, dir, 0)
			if info, _ := s.Info(good); info.Ref != chunk.Sum(noise(1, 5000)) || s.Has(bad) || s.Usage().Stored != 5000 {
				t.Fatalf("good chunk: %+v; bad one stored: %v; usage: %+v", info, s.Has(bad), s.Usage())
			}
			wantChunk(t, s, noise(1, 5000))
		})
	}
}

func TestTheQuotaRefusesUntilThereIsRoom(t *testing.T) {
	s := open(t, t.TempDir(), 2500)
	first := put(t, s, noise(1, 1000))
	put(t, s, noise(2, 1000))
	third := noise(3, 1000)
	if err := s.Put(chunk.Sum(third), third, Extras{}); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("err = %v; want no room", err)
	}
	must(t, s.Remove(first))
	put(t, s, third)
}

func TestTheZstdFormIsMadeAgainWhenItIsDamaged(t *testing.T) {
	s, text := open(t, t.TempDir(), 0), bytes.Repeat([]byte("all work and no play "), 5000)
	id := put(t, s, text)
	for range 2 {
		p, err := s.OpenPacked(id)
		must(t, err)
		packed, err := io.ReadAll(p)
		must(t, errors.Join(err, p.Close()))
		if raw, err := chunk.Decompress(chunk.GetBuffer(), packed); err != nil || !bytes.Equal(raw, text) {
			t.Fatalf("the zstd form does not unpack to the chunk: %v", err)
		}
		flip(t, s.packedPath(id))
	}
	if p, err := s.OpenPacked(put(t, s, noise(1, 5000))); p != nil || err != nil {
		t.Errorf("noise has a zstd form: %v, %v", p, err)
	}
}
