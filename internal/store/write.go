package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"spate/internal/atomicfile"
	"spate/internal/boltfile"
	"spate/internal/chunk"
)

// WriteStep is the size of write that suits a Writer.
const WriteStep = chunk.SumStep

// directAlign is what a write that bypasses the page cache is aligned to.
const directAlign = 4096

// Extras is what may be stored with a chunk.
type Extras struct {
	Plain  bool   // it is known not to shrink
	Packed []byte // its zstd form
	Blocks []byte // its block list
}

// Put checks data against ref's MD5 and stores it durably.
func (s *Store) Put(ref chunk.Ref, data []byte, extras Extras) error {
	w, err := s.Create(ref)
	if err != nil {
		return err
	}
	defer w.Close()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Commit(extras)
}

// Writer takes one chunk as it arrives.
type Writer struct {
	store   *Store
	ref     chunk.Ref
	file    *os.File
	md5     chunk.MD5Writer
	crc     uint32
	written int64
	direct  bool // its writes bypass the page cache
}

// Create starts a chunk, or fails with ErrNoRoom. The writer must be closed.
func (s *Store) Create(ref chunk.Ref) (*Writer, error) {
	if err := s.reserve(int64(ref.Size)); err != nil {
		return nil, err
	}
	f, err := s.createTemp()
	if err != nil {
		s.unreserve(int64(ref.Size))
		return nil, s.refused(err)
	}
	return &Writer{store: s, ref: ref, file: f}, nil
}

func (s *Store) createTemp() (*os.File, error) {
	return os.CreateTemp(filepath.Join(s.dir, tempDir), "")
}

// Uncached keeps the chunk out of the page cache, where the file system can.
// That saves a copy, and a release that is spreading does not push the ones
// being downloaded out of memory. Writes must then come from a chunk.Buffer.
func (w *Writer) Uncached() { w.direct = setDirect(w.file, true) }

func (w *Writer) Write(p []byte) (int, error) {
	if w.written+int64(len(p)) > int64(w.ref.Size) {
		return 0, fmt.Errorf("chunk %s: %w: too long", w.ref.ID.Short(), chunk.ErrCorrupt)
	}
	for step := range slices.Chunk(p, WriteStep) {
		if err := w.write(step); err != nil {
			return 0, w.store.refused(err)
		}
		w.md5.Add(step)
		w.crc = crc32.Update(w.crc, castagnoli, step)
	}
	return len(p), nil
}

// write has the disk start on p at once, so that little is left for the sync.
func (w *Writer) write(p []byte) error {
	if w.direct {
		n, err := w.file.Write(p[:len(p)/directAlign*directAlign])
		w.written += int64(n)
		// EINVAL is a disk that wants a coarser alignment.
		if p = p[n:]; len(p) == 0 || err != nil && !errors.Is(err, syscall.EINVAL) {
			return err
		}
		w.direct = !setDirect(w.file, false)
	}
	n, err := w.file.Write(p)
	startWriteback(w.file, w.written, int64(n))
	w.written += int64(n)
	return err
}

// Commit checks the chunk's MD5, syncs it, and only then records it. It
// replaces any copy that is there, since that one may have gone bad unnoticed.
func (w *Writer) Commit(extras Extras) error {
	s, id := w.store, w.ref.ID
	if w.written != int64(w.ref.Size) || w.md5.Sum() != w.ref.MD5 {
		return fmt.Errorf("chunk %s: %w", id.Short(), chunk.ErrCorrupt)
	}
	if extras.Packed != nil {
		s.savePacked(id, extras.Packed)
	}
	if err := w.install(extras); err != nil {
		return fmt.Errorf("store chunk %s: %w", id.Short(), s.refused(err))
	}
	s.onChange(id)
	return nil
}

func (w *Writer) install(extras Extras) error {
	s, id := w.store, w.ref.ID
	s.naming[id[0]].Lock()
	defer s.naming[id[0]].Unlock()
	e := &entry{record: record{Ref: w.ref, CRC: w.crc, Plain: extras.Plain}, since: time.Now(), passed: time.Now()}
	var err error
	if e.checked, err = w.file.Stat(); err != nil {
		return err
	}
	if err := atomicfile.Commit(w.file, s.path(id)); err != nil {
		return err
	}
	w.file = nil
	if len(extras.Blocks) > 0 {
		s.note(func(tx boltfile.Tx) error { return tx.Put(blockBucket, id[:], extras.Blocks) })
	}
	defer s.toRecord.Raise()
	s.mu.Lock()
	old := s.chunks[id]
	s.chunks[id], s.unrecorded = e, append(s.unrecorded, id)
	if old == nil {
		s.stored += int64(w.ref.Size)
	}
	s.mu.Unlock()
	if old != nil {
		s.closeHandle(old, 0)
	}
	return nil
}

// Close discards the chunk unless it was committed.
func (w *Writer) Close() {
	if w.file != nil {
		atomicfile.Discard(w.file)
	}
	w.store.unreserve(int64(w.ref.Size))
}
