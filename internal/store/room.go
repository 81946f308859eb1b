package store

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"spate/internal/datadir"
	"spate/internal/units"
)

// ErrNoRoom means that the disk or the quota is full.
var ErrNoRoom = errors.New("no room")

// Chunks leave a twentieth of the disk, within these bounds, to raft and bbolt.
const (
	minSpare = 16 << 20
	maxSpare = 1 << 30
)

// failingFor is how long a disk counts as failing after it refused a write.
const failingFor = 5 * time.Second

// Usage is how full a store is.
type Usage struct {
	Stored  int64
	Room    int64 // bytes of chunks that still fit
	byQuota bool  // the quota, rather than the disk, sets Room
}

// Limit says in words what Room is up against.
func (u Usage) Limit() string {
	if u.byQuota {
		return fmt.Sprintf("quota reached, with %s stored", units.Size(u.Stored))
	}
	return fmt.Sprintf("disk full, with %s stored", units.Size(u.Stored))
}

// Usage measures the store and its disk. A disk that cannot be measured has no
// room.
func (s *Store) Usage() Usage {
	free, total, _ := datadir.Space(s.dir)
	s.mu.RLock()
	defer s.mu.RUnlock()
	u := Usage{Stored: s.stored, Room: free - min(max(total/20, minSpare), maxSpare)}
	if s.quota > 0 && s.quota-s.stored < u.Room {
		u.Room, u.byQuota = s.quota-s.stored, true
	}
	u.Room = max(u.Room, 0)
	return u
}

// Pending is the size of the chunks being written, which Room does not count.
func (s *Store) Pending() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.reserved
}

func (s *Store) reserve(size int64) error {
	s.mu.Lock()
	s.reserved += size
	needed := s.reserved
	s.mu.Unlock()
	if u := s.Usage(); needed > u.Room {
		s.unreserve(size)
		return fmt.Errorf("%w: %s", ErrNoRoom, u.Limit())
	}
	return nil
}

func (s *Store) unreserve(size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved -= size
}

// refused takes note of a write that the disk refused, and returns its error.
func (s *Store) refused(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure, s.failedAt = err, time.Now()
	return err
}

// Failing says why the disk has just refused a chunk that it had room for, or
// returns "".
func (s *Store) Failing() string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if time.Since(s.failedAt) < failingFor {
		return "cannot store chunks: " + s.failure.Error()
	}
	return ""
}
