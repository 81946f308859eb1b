// Package store keeps chunks on disk, one file each, and never hands out one
// that fails its check. Coordinators and nodes use the same store.
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"spate/internal/boltfile"
	"spate/internal/chunk"
	"spate/internal/notify"
)

// ErrMissing means that the store has no good copy of a chunk.
var ErrMissing = errors.New("chunk is not here")

// Store is safe for concurrent use.
type Store struct {
	dir   string
	quota int64
	db    *boltfile.DB
	log   *slog.Logger
	// onChange is set once, before the store is shared.
	onChange func(chunk.ID)
	// naming orders the creation and removal of a chunk's files and record. It
	// is indexed by the first byte of the ID, and taken before mu.
	naming [256]sync.Mutex
	// packing lets a chunk be compressed once however many ask for it.
	packing [256]sync.Mutex

	toRecord notify.Flag

	mu         sync.RWMutex
	unrecorded []chunk.ID // stored, but not yet in the database
	chunks     map[chunk.ID]*entry
	open       map[chunk.ID]*entry // those with a cached handle
	stored     int64
	reserved   int64 // for writes in progress
	failure    error // of the last write that the disk refused
	failedAt   time.Time
}

// entry is a chunk that is on disk.
type entry struct {
	record // guarded by Store.mu
	since  time.Time

	mu      sync.Mutex
	handle  *Handle
	passed  time.Time   // its last successful check
	checked os.FileInfo // the file as it was then
}

// Open opens the store in dir. A quota of 0 leaves only the disk's own limit.
func Open(dir string, quota int64, log *slog.Logger) (*Store, error) {
	s := &Store{dir: dir, quota: quota, log: log, onChange: func(chunk.ID) {}, toRecord: notify.NewFlag(), open: map[chunk.ID]*entry{}}
	if err := s.makeDirs(); err != nil {
		return nil, fmt.Errorf("open chunk store: %w", err)
	}
	var err error
	if s.db, err = boltfile.Open(filepath.Join(dir, "chunks.db"), log, s.loadRecords); err != nil {
		return nil, err
	}
	if err := s.reconcile(); err != nil {
		return nil, errors.Join(fmt.Errorf("open chunk store: %w", err), s.db.Close())
	}
	return s, nil
}

// OnChange sets the function that learns when a chunk has been added or found
// bad. It is not told of Remove. Call OnChange before sharing the store.
func (s *Store) OnChange(f func(chunk.ID)) { s.onChange = f }

// Close closes the store. Handles that are out stay usable.
func (s *Store) Close() error {
	s.closeHandles(0)
	s.record()
	return s.db.Close()
}

// Info describes a stored chunk.
type Info struct {
	Ref       chunk.Ref
	Since     time.Time // when it arrived, or else when the store was opened
	KeepUntil time.Time
}

// Has reports whether the chunk is stored, as far as is known.
func (s *Store) Has(id chunk.ID) bool { return s.entry(id) != nil }

// Info describes a chunk, if it is stored.
func (s *Store) Info(id chunk.ID) (Info, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	e := s.chunks[id]
	if e == nil {
		return Info{}, false
	}
	return Info{Ref: e.Ref, Since: e.since, KeepUntil: time.Unix(e.KeepUntil, 0)}, true
}

// IDs lists the stored chunks.
func (s *Store) IDs() []chunk.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	ids := make([]chunk.ID, 0, len(s.chunks))
	for id := range s.chunks {
		ids = append(ids, id)
	}
	return ids
}

// Remove deletes chunks. A reader that has one open can finish.
func (s *Store) Remove(ids ...chunk.ID) error {
	var errs []error
	for _, id := range ids {
		errs = append(errs, s.drop(id, s.entry(id)))
	}
	// A record without its file is harmless: the next Open drops it.
	return errors.Join(append(errs, s.db.Update(func(tx boltfile.Tx) error {
		for _, id := range ids {
			if s.Has(id) {
				continue
			}
			if err := errors.Join(tx.Delete(chunkBucket, id[:]), tx.Delete(blockBucket, id[:])); err != nil {
				return err
			}
		}
		return nil
	}))...)
}

// drop forgets e and deletes its files, unless a newer copy has replaced it.
func (s *Store) drop(id chunk.ID, e *entry) error {
	s.naming[id[0]].Lock()
	defer s.naming[id[0]].Unlock()
	if e == nil || s.entry(id) != e {
		return nil
	}
	s.mu.Lock()
	delete(s.chunks, id)
	s.stored -= int64(e.Ref.Size)
	s.mu.Unlock()
	s.closeHandle(e, 0)
	return errors.Join(os.RemoveAll(s.path(id)), os.RemoveAll(s.packedPath(id)))
}

func (s *Store) entry(id chunk.ID) *entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.chunks[id]
}

func (s *Store) path(id chunk.ID) string       { return filepath.Join(s.dir, chunkDir, id.String()) }
func (s *Store) packedPath(id chunk.ID) string { return filepath.Join(s.dir, packedDir, id.String()) }
