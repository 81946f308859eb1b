package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"spate/internal/chunk"
)

const (
	// trustFor is how long a chunk that passed, and whose file is unchanged, is
	// served without another check.
	trustFor = 5 * time.Minute
	// maxCachedHandles bounds the descriptors that no reader needs.
	maxCachedHandles = 4096
)

// Handle is an open chunk that has passed its check. Readers share it, so they
// must use explicit offsets and leave the file open.
type Handle struct {
	File     *os.File
	Size     int64
	refs     atomic.Int32
	lastUsed time.Time // guarded by entry.mu
}

// Release ends the caller's use of the handle.
func (h *Handle) Release() {
	if h.refs.Add(-1) == 0 {
		_ = h.File.Close()
	}
}

// Acquire opens a chunk, checking it first if that is due. A chunk that fails
// is dropped, and the error is then ErrMissing.
func (s *Store) Acquire(id chunk.ID) (*Handle, error) { return s.acquire(id, trustFor) }

func (s *Store) acquire(id chunk.ID, trust time.Duration) (*Handle, error) {
	for {
		e := s.entry(id)
		if e == nil {
			return nil, fmt.Errorf("%w: %s", ErrMissing, id.Short())
		}
		h, err := s.openChecked(e, trust)
		if !errors.Is(err, chunk.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
			return h, err
		}
		if s.entry(id) == e {
			s.log.Warn("dropping a bad chunk", "chunk", id.Short(), "err", errors.Join(err, s.drop(id, e)))
			s.onChange(id)
		}
	}
}

func (s *Store) openChecked(e *entry, trust time.Duration) (*Handle, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	if h := e.handle; h != nil && now.Sub(e.passed) < trust && e.unchanged(h.File) {
		h.lastUsed = now
		h.refs.Add(1)
		return h, nil
	}
	s.uncache(e)
	f, err := os.Open(s.path(e.Ref.ID))
	if err != nil {
		return nil, err
	}
	if now.Sub(e.passed) >= trust || !e.unchanged(f) {
		if err := e.check(f); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	h := &Handle{File: f, Size: int64(e.Ref.Size), lastUsed: now}
	h.refs.Store(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) < maxCachedHandles && s.chunks[e.Ref.ID] == e && s.open[e.Ref.ID] == nil {
		h.refs.Add(1)
		e.handle, s.open[e.Ref.ID] = h, e
	}
	return h, nil
}

func (e *entry) unchanged(f *os.File) bool {
	now, err := f.Stat()
	return err == nil && now.Size() == e.checked.Size() && now.ModTime().Equal(e.checked.ModTime()) && os.SameFile(now, e.checked)
}

func (e *entry) check(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	n, err := io.CopyBuffer(sum, io.NewSectionReader(f, 0, chunk.MaxSize+1), make([]byte, min(128<<10, e.Ref.Size+1)))
	if err != nil {
		return err
	}
	if n != int64(e.Ref.Size) || sum.Sum32() != e.CRC {
		return chunk.ErrCorrupt
	}
	e.passed, e.checked = time.Now(), info
	return nil
}

// uncache needs e.mu.
func (s *Store) uncache(e *entry) {
	if e.handle == nil {
		return
	}
	e.handle.Release()
	e.handle = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, e.Ref.ID)
}

// closeHandle lets go of e's cached handle if it has been unused for idle.
func (s *Store) closeHandle(e *entry, idle time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.handle != nil && time.Since(e.handle.lastUsed) >= idle {
		s.uncache(e)
	}
}

func (s *Store) closeHandles(idle time.Duration) {
	s.mu.RLock()
	entries := make([]*entry, 0, len(s.open))
	for _, e := range s.open {
		entries = append(entries, e)
	}
	s.mu.RUnlock()
	for _, e := range entries {
		s.closeHandle(e, idle)
	}
}

// ReadAt fills p from a chunk, starting at offset.
func (s *Store) ReadAt(id chunk.ID, p []byte, offset int64) error {
	h, err := s.Acquire(id)
	if err != nil {
		return err
	}
	defer h.Release()
	if _, err := h.File.ReadAt(p, offset); err != nil {
		return fmt.Errorf("read chunk %s: %w", id.Short(), err)
	}
	return nil
}

// readFile reads a file of at most a chunk's size into buf.
func readFile(path string, buf *chunk.Buffer) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > chunk.MaxSize {
		return nil, chunk.ErrCorrupt
	}
	n, err := io.ReadFull(f, buf[:info.Size()])
	return buf[:n], err
}
