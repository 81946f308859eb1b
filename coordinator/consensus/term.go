package consensus

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"syscall"

	"github.com/hashicorp/raft"

	"spate/internal/wire"
)

const termKey = "CurrentTerm"

// patientStore waits for room when the term cannot be saved, since raft would
// panic. To its peers the member is then one with a slow disk, and it goes on
// serving downloads.
type patientStore struct {
	raft.StableStore
	io.Closer
	running context.Context
	log     *slog.Logger
}

func (s patientStore) SetUint64(key []byte, value uint64) error {
	if string(key) != termKey {
		return s.StableStore.SetUint64(key, value)
	}
	// Raft saves the term that it has just read at every start.
	if saved, err := s.GetUint64(key); err == nil && saved == value {
		return nil
	}
	for attempt := 0; s.running.Err() == nil; attempt++ {
		err := s.StableStore.SetUint64(key, value)
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return err
		}
		if attempt == 0 {
			s.log.Error("the disk is full: this coordinator takes no part in raft until there is room", "err", err)
		}
		_ = wire.Sleep(s.running, wire.Backoff(min(attempt, longestRetry)))
	}
	// The member is stopping. With the store closed, it can neither vote nor take
	// an entry in the term that was not saved.
	return s.Close()
}
