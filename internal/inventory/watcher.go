package inventory

import (
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/proto/pb"
)

// chunksPerReport keeps a report at about 1 MiB.
const chunksPerReport = 32 << 10

// Watcher remembers what one coordinator has not been told yet.
type Watcher struct {
	inv *Inventory
	// Guarded by inv.mu.
	chunks   map[chunk.ID]struct{}
	holdings map[cluster.ContentID]struct{}
}

// Watch starts with everything untold. The watcher must be closed.
func (inv *Inventory) Watch() *Watcher {
	w := &Watcher{inv: inv, chunks: map[chunk.ID]struct{}{}, holdings: map[cluster.ContentID]struct{}{}}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, id := range inv.store.IDs() {
		w.chunks[id] = struct{}{}
	}
	for id := range inv.incomplete {
		w.holdings[id] = struct{}{}
	}
	inv.watchers[w] = struct{}{}
	return w
}

// Close stops the watcher.
func (w *Watcher) Close() {
	w.inv.mu.Lock()
	defer w.inv.mu.Unlock()
	delete(w.inv.watchers, w)
}

// Fill adds what is untold to r, and reports whether it all fitted. It says
// afresh whether the chunks of r's finished transfers are held, so that news
// of a transfer never outlasts the loss of its chunk.
func (w *Watcher) Fill(r *pb.Report) (all bool) {
	// The inventory hears of a change before the catalog shows it, so what
	// follows is at least as new as the cursor.
	r.Cursor = w.inv.catalog.State().Cursor()
	w.inv.mu.Lock()
	defer w.inv.mu.Unlock()
	for _, t := range r.Transfers {
		if t.State == pb.TransferReport_DONE {
			w.chunks[chunk.ID(t.Chunk)] = struct{}{}
		}
	}
	for id := range w.holdings {
		if _, incomplete := w.inv.incomplete[id]; incomplete {
			r.Incomplete = append(r.Incomplete, uint64(id))
		} else {
			r.Complete = append(r.Complete, uint64(id))
		}
	}
	if len(w.holdings) > 0 {
		w.holdings = map[cluster.ContentID]struct{}{}
	}
	told := 0
	for id := range w.chunks {
		if told++; told > chunksPerReport {
			return false
		}
		if w.inv.holds(id) {
			r.Have = append(r.Have, id[:]...)
		} else {
			r.Lost = append(r.Lost, id[:]...)
		}
		delete(w.chunks, id)
	}
	if told > 0 {
		w.chunks = map[chunk.ID]struct{}{} // a map never shrinks
	}
	return true
}
