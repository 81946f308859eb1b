package inventory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"spate/internal/chunk"
)

const (
	sweepEvery = 500 * time.Millisecond
	sweepBatch = 64
	// strayGrace is how long a chunk that nothing has named yet is kept: chunks
	// are stored before the catalog names them.
	strayGrace = time.Minute
)

// Expect keeps a chunk that the catalog is about to name from being deleted.
func (inv *Inventory) Expect(id chunk.ID) {
	inv.sweeping.Lock()
	defer inv.sweeping.Unlock()
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if _, unwanted := inv.unwanted[id]; unwanted {
		inv.unwanted[id] = time.Now().Add(strayGrace)
	}
}

// Pause stops the sweep until resume is called.
func (inv *Inventory) Pause() (resume func()) {
	inv.pauses.Add(1)
	return func() { inv.pauses.Add(-1) }
}

// Sweep deletes chunks that nothing needs, until ctx ends. It does so only
// while current says that the catalog is up to date, because a later change
// may name a chunk again.
func (inv *Inventory) Sweep(ctx context.Context, current func() bool) {
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		inv.releaseEnded()
		for ctx.Err() == nil && current() && inv.remove(inv.due) > 0 {
		}
	}
}

func (inv *Inventory) releaseEnded() {
	inv.mu.RLock()
	none := len(inv.ended) == 0
	inv.mu.RUnlock()
	if none {
		return
	}
	inv.update(func() {
		for h := range inv.ended {
			if h.inCatalog() {
				delete(inv.ended, h)
			} else if h.pins.Load() == 0 {
				inv.detach(h, slices.Concat(h.uploaded, h.pieces, h.listed))
				delete(inv.ended, h)
				delete(inv.large, h)
				delete(inv.holdings, h.id)
			}
		}
	})
}

// due needs mu.
func (inv *Inventory) due() (ids []chunk.ID) {
	if inv.pauses.Load() > 0 {
		return nil
	}
	for h := range inv.unread {
		if h.class != Idle {
			return nil // its manifest may list any chunk
		}
	}
	now := time.Now()
	for id, at := range inv.unwanted {
		if now.Before(at) {
			continue
		}
		if info, _ := inv.store.Info(id); now.Before(info.KeepUntil) {
			inv.unwanted[id] = info.KeepUntil
		} else if ids = append(ids, id); len(ids) == sweepBatch {
			break
		}
	}
	return ids
}

// remove deletes the chunks that pick, which runs under mu, chooses. The disk
// work runs outside the lock, with those chunks already counted as gone.
func (inv *Inventory) remove(pick func() []chunk.ID) int {
	if inv.catalog.State().Cluster() == nil {
		return 0 // a catalog that was lost names nothing, until it is back
	}
	inv.sweeping.Lock()
	defer inv.sweeping.Unlock()
	inv.mu.Lock()
	ids := pick()
	for _, id := range ids {
		inv.removing[id] = struct{}{}
		inv.refresh(id)
	}
	inv.mu.Unlock()
	if len(ids) == 0 {
		return 0
	}
	if err := inv.store.Remove(ids...); err != nil {
		inv.log.Warn("cannot delete chunks", "err", err)
	}
	inv.update(func() {
		for _, id := range ids {
			delete(inv.removing, id)
			inv.refresh(id)
		}
	})
	return len(ids)
}

// spareList is the held chunks that no live holding needs, the least useful
// first.
type spareList struct {
	chunks []spareChunk
	bytes  int64
}

type spareChunk struct {
	ref    chunk.Ref
	newest uint64 // the last holding that needs it; 0 for none
}

// Spare is how many bytes Evict could free.
func (inv *Inventory) Spare() int64 {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.spareList().bytes
}

// Evict frees about size bytes on a node whose disk is short, and reports
// whether it freed any. It takes strays first and then the oldest versions
// that are not live, but nothing that is being downloaded.
func (inv *Inventory) Evict(size int64) bool {
	return inv.remove(func() (ids []chunk.ID) {
		for _, c := range inv.spareList().chunks {
			if size <= 0 {
				break
			}
			if w := inv.wanted[c.ref.ID]; w == nil || !slices.ContainsFunc(w.holders, (*holding).pinned) {
				ids = append(ids, c.ref.ID)
				size -= int64(c.ref.Size)
			}
		}
		return ids
	}) > 0
}

func (h *holding) pinned() bool { return h.pins.Load() > 0 }

// Needed reports whether a live holding needs the chunk, or may: an order can
// arrive before the change that names its chunk.
func (inv *Inventory) Needed(id chunk.ID) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	w := inv.wanted[id]
	return w == nil || w.live()
}

func (w *want) live() bool {
	return slices.ContainsFunc(w.holders, func(h *holding) bool { return h.class == Live && h.inCatalog() })
}

func (inv *Inventory) spareList() *spareList {
	if inv.spare != nil {
		return inv.spare
	}
	list := new(spareList)
	now := time.Now()
	for id, at := range inv.unwanted {
		if info, ok := inv.store.Info(id); ok && (!now.Before(at) || now.Sub(info.Since) > strayGrace) {
			list.chunks = append(list.chunks, spareChunk{ref: info.Ref})
		}
	}
	for _, w := range inv.wanted {
		if !w.held || w.live() || slices.ContainsFunc(w.holders, func(h *holding) bool { return slices.Contains(h.pieces, w) }) {
			continue
		}
		newest := slices.MaxFunc(w.holders, func(a, b *holding) int { return cmp.Compare(a.id, b.id) })
		list.chunks = append(list.chunks, spareChunk{w.ref, uint64(newest.id)})
	}
	for _, c := range list.chunks {
		list.bytes += int64(c.ref.Size)
	}
	slices.SortFunc(list.chunks, func(a, b spareChunk) int { return cmp.Compare(a.newest, b.newest) })
	inv.spare = list
	return list
}
