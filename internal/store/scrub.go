package store

import (
	"context"
	"time"

	"spate/internal/chunk"
)

const (
	upkeepEvery = 5 * time.Second
	// recordDelay gathers the records of many chunks into one transaction.
	recordDelay = 250 * time.Millisecond
	// scrubStep is the bytes that the scrub reads at each upkeep: about 400 GiB
	// a day, or a few percent of one disk's time.
	scrubStep = 3 * chunk.MaxSize
	// scrubRest is the least time between two checks of one chunk by the scrub.
	scrubRest = 24 * time.Hour
	// listCost is how many chunks may be listed for each upkeep that passes.
	listCost = 1000
)

// Run looks after the store until ctx ends. It records new chunks, closes idle
// files, notices deleted ones, and slowly checks the chunks that nobody reads.
func (s *Store) Run(ctx context.Context) {
	tick := time.NewTicker(upkeepEvery)
	defer tick.Stop()
	var unscrubbed []chunk.ID
	var recordDue <-chan time.Time
	for credit := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.toRecord:
			if recordDue == nil {
				recordDue = time.After(recordDelay)
			}
			continue
		case <-recordDue:
			recordDue = nil
			s.record()
			continue
		case <-tick.C:
		}
		s.closeHandles(2 * upkeepEvery)
		if err := s.mendDirs(); err != nil {
			s.log.Warn("cannot make the store's directories again", "err", err)
		}
		if credit >= s.count() {
			credit = 0
			ids := s.noticeDeleted()
			if len(unscrubbed) == 0 {
				unscrubbed = ids
			}
		}
		unscrubbed, credit = s.scrub(unscrubbed), credit+listCost
	}
}

func (s *Store) count() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.chunks)
}

// noticeDeleted drops the chunks whose files are gone, and lists all it saw.
func (s *Store) noticeDeleted() []chunk.ID {
	ids := s.IDs()
	files, err := s.listFiles()
	if err != nil {
		s.log.Warn("cannot list the chunks", "err", err)
	}
	for _, id := range ids {
		if !files[id] {
			s.Recheck(id)
		}
	}
	return ids
}

// scrub takes one step through ids, and returns the rest.
func (s *Store) scrub(ids []chunk.ID) []chunk.ID {
	for read := 0; len(ids) > 0 && read < scrubStep; ids = ids[1:] {
		e := s.entry(ids[0])
		if e == nil {
			continue
		}
		e.mu.Lock()
		due := time.Since(e.passed) >= scrubRest
		e.mu.Unlock()
		if due {
			read += max(int(e.Ref.Size), 256<<10) // a small chunk still costs a seek
		}
		s.verify(ids[0], scrubRest)
		s.closeHandle(e, 0)
		read += 32 << 10
	}
	return ids
}

// Recheck checks a chunk now, however lately it passed, and drops it if it is bad.
func (s *Store) Recheck(id chunk.ID) { s.verify(id, 0) }

func (s *Store) verify(id chunk.ID, trust time.Duration) {
	if h, err := s.acquire(id, trust); err == nil {
		h.Release()
	}
}
