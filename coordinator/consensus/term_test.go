package consensus

import (
	"context"
	"io/fs"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
)

// fullStore has no room until a given time.
type fullStore struct {
	*raft.InmemStore
	until  time.Time
	closed bool
}

func (s *fullStore) SetUint64(key []byte, value uint64) error {
	if time.Now().Before(s.until) {
		return &fs.PathError{Op: "write", Err: syscall.ENOSPC}
	}
	return s.InmemStore.SetUint64(key, value)
}

func (s *fullStore) Close() error {
	s.closed = true
	return nil
}

func TestSavingTheTermOnAFullDiskNeverFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		disk := &fullStore{InmemStore: raft.NewInmemStore(), until: time.Now().Add(time.Minute)}
		s := patientStore{disk, disk, running, slog.New(slog.DiscardHandler)}
		set := func(term, wantSaved uint64, wantClosed bool) {
			t.Helper()
			err := s.SetUint64([]byte(termKey), term)
			if saved, _ := disk.GetUint64([]byte(termKey)); err != nil || saved != wantSaved || disk.closed != wantClosed {
				t.Fatalf("setting term %d returned %v, and left term %d with closed %t", term, err, saved, disk.closed)
			}
		}
		set(2, 2, false) // once there is room
		disk.until = time.Now().Add(24 * time.Hour)
		set(2, 2, false) // as at a restart
		set(3, 2, true)  // until the member stops
	})
}
