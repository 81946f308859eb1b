// Package inventory compares what the catalog says a server should hold with
// what its store has. From that follow its reports, what it lacks, and what it
// may delete.
package inventory

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/notify"
	"spate/internal/store"
	"spate/proto/pb"
)

// Class says how much a holding matters to nodes.
type Class uint8

// The classes, most important first.
const (
	Live Class = iota // live, staged or being uploaded
	Old               // kept, but not live
	Idle              // kept, but not to be spread
)

// Listener hears what the cluster wants. It is called under the inventory's
// lock, and must not call back.
type Listener interface {
	SetGroup(id cluster.ContentID, class Class)
	AddToGroup(id cluster.ContentID, refs []chunk.Ref)
	RemoveGroup(id cluster.ContentID)
}

// holding is one reason to keep chunks: an upload, the version that it
// becomes, or an IP import.
type holding struct {
	id       cluster.ContentID
	pins     atomic.Int64 // running downloads
	loading  sync.Mutex
	manifest atomic.Pointer[loaded]

	// Guarded by Inventory.mu.
	upload   *pb.Upload
	version  *pb.Version
	source   *pb.IPSource
	request  string // the ID of the put that made it, for the log
	class    Class
	content  *pb.Content
	uploaded []*want // the chunks that its upload brought
	pieces   []*want // the chunks that its manifest, or the import, is stored in
	listed   []*want // the chunks that its manifest lists
	missing  int     // how many entries of those three are not held
}

type loaded struct {
	content  *pb.Content
	manifest *manifest.Manifest
	used     atomic.Bool // since the last time that idle manifests were dropped
}

// want is a chunk that some holding needs.
type want struct {
	ref     chunk.Ref
	held    bool
	holders []*holding
}

// Inventory is safe for concurrent use.
type Inventory struct {
	catalog  *catalog.Replica
	store    *store.Store
	listener Listener
	log      *slog.Logger
	changed  notify.Broadcast
	// sweeping is held while chunks are deleted, and taken before mu.
	sweeping sync.Mutex
	pauses   atomic.Int32

	mu         sync.RWMutex
	holdings   map[cluster.ContentID]*holding
	wanted     map[chunk.ID]*want
	lacking    map[chunk.ID]*want
	pressing   map[chunk.ID]*want // the lacking chunks that an upload waits for
	incomplete map[cluster.ContentID]struct{}
	unread     map[*holding]struct{}  // their manifests have not been read yet
	large      map[*holding]struct{}  // their manifests are stored in chunks
	ended      map[*holding]struct{}  // gone from the catalog, but being downloaded
	unwanted   map[chunk.ID]time.Time // stored chunks, and when they may go
	removing   map[chunk.ID]struct{}
	watchers   map[*Watcher]struct{}
	spare      *spareList // nil when out of date
}

// New starts to follow the replica and the store. The listener may be nil.
func New(replica *catalog.Replica, chunks *store.Store, listener Listener, log *slog.Logger) *Inventory {
	if listener == nil {
		listener = deaf{}
	}
	inv := &Inventory{
		catalog: replica, store: chunks, listener: listener, log: log,
		holdings:   map[cluster.ContentID]*holding{},
		wanted:     map[chunk.ID]*want{},
		lacking:    map[chunk.ID]*want{},
		pressing:   map[chunk.ID]*want{},
		incomplete: map[cluster.ContentID]struct{}{},
		unread:     map[*holding]struct{}{},
		large:      map[*holding]struct{}{},
		ended:      map[*holding]struct{}{},
		unwanted:   map[chunk.ID]time.Time{},
		removing:   map[chunk.ID]struct{}{},
		watchers:   map[*Watcher]struct{}{},
	}
	chunks.OnChange(func(id chunk.ID) { inv.update(func() { inv.refresh(id) }) })
	replica.Observe(inv.observe)
	inv.update(func() {
		for _, id := range chunks.IDs() {
			inv.refresh(id)
		}
	})
	return inv
}

type deaf struct{}

func (deaf) SetGroup(cluster.ContentID, Class)         {}
func (deaf) AddToGroup(cluster.ContentID, []chunk.Ref) {}
func (deaf) RemoveGroup(cluster.ContentID)             {}

// Changed returns a channel that the next change closes.
func (inv *Inventory) Changed() <-chan struct{} { return inv.changed.Next() }

// Complete reports whether every chunk of an upload or a version is held.
func (inv *Inventory) Complete(id cluster.ContentID) bool {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	_, incomplete := inv.incomplete[id]
	return !incomplete
}

// Lacking returns up to limit wanted chunks that are not held, leaving out
// those that skip accepts. Chunks of uploads come first.
func (inv *Inventory) Lacking(limit int, skip func(chunk.ID) bool) (refs []chunk.Ref) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	for _, wants := range []map[chunk.ID]*want{inv.pressing, inv.lacking} {
		for id, w := range wants {
			if len(refs) == limit {
				return refs
			}
			if !skip(id) && !slices.Contains(refs, w.ref) {
				refs = append(refs, w.ref)
			}
		}
	}
	return refs
}

// Listed returns the chunks that the manifest of an upload or a version lists,
// and whether that manifest has been read.
func (inv *Inventory) Listed(id cluster.ContentID) ([]chunk.Ref, bool) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	h := inv.holdings[id]
	if _, unread := inv.unread[h]; h == nil || unread {
		return nil, false
	}
	return refsOf(h.listed), true
}

func refsOf(wants []*want) []chunk.Ref {
	refs := make([]chunk.Ref, len(wants))
	for i, w := range wants {
		refs[i] = w.ref
	}
	return refs
}

// Pin keeps the chunks of an upload or a version until unpin is called.
func (inv *Inventory) Pin(id cluster.ContentID) (unpin func()) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	h := inv.holdings[id]
	if h == nil {
		return func() {}
	}
	h.pins.Add(1)
	return func() { h.pins.Add(-1) }
}

func (inv *Inventory) update(f func()) {
	defer inv.changed.Send()
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.spare = nil
	f()
}

func (inv *Inventory) holds(id chunk.ID) bool {
	_, removing := inv.removing[id]
	return !removing && inv.store.Has(id)
}

// refresh takes in whether a chunk is held now.
func (inv *Inventory) refresh(id chunk.ID) {
	for w := range inv.watchers {
		w.chunks[id] = struct{}{}
	}
	held := inv.holds(id)
	w := inv.wanted[id]
	switch {
	case w == nil && held:
		inv.unwanted[id] = time.Now().Add(strayGrace)
	case w == nil:
		delete(inv.unwanted, id)
	case w.held != held:
		w.held = held
		step := 1
		inv.lacking[id] = w
		if held {
			step = -1
			delete(inv.lacking, id)
			delete(inv.pressing, id)
		}
		for _, h := range w.holders {
			h.missing += step
			inv.settle(h)
		}
	}
}

// settle takes in whether h is complete now.
func (inv *Inventory) settle(h *holding) {
	_, unread := inv.unread[h]
	_, was := inv.incomplete[h.id]
	is := (h.missing > 0 || unread) && h.inCatalog()
	if !is && h.request != "" && h.content != nil && h.inCatalog() {
		inv.log.Info("holding all of a put", "release", cmp.Or(h.version.GetRelease(), h.upload.GetRelease()), "request", h.request)
		h.request = ""
	}
	if is == was {
		return
	}
	delete(inv.incomplete, h.id)
	if is {
		inv.incomplete[h.id] = struct{}{}
	}
	for w := range inv.watchers {
		w.holdings[h.id] = struct{}{}
	}
}

func (h *holding) inCatalog() bool { return h.upload != nil || h.version != nil || h.source != nil }

// attach makes h need refs.
func (inv *Inventory) attach(h *holding, refs []chunk.Ref) []*want {
	wants := make([]*want, len(refs))
	for i, ref := range refs {
		w := inv.wanted[ref.ID]
		if w == nil {
			w = &want{ref: ref, held: inv.holds(ref.ID)}
			inv.wanted[ref.ID] = w
			delete(inv.unwanted, ref.ID)
		}
		if !w.held {
			inv.lacking[ref.ID] = w
			h.missing++
			if h.upload != nil {
				inv.pressing[ref.ID] = w
			}
		}
		w.holders = append(w.holders, h)
		wants[i] = w
	}
	if len(refs) > 0 {
		inv.listener.AddToGroup(h.id, refs)
	}
	return wants
}

// detach undoes attach, and reports whether h stopped needing any chunk.
func (inv *Inventory) detach(h *holding, wants []*want) (shrank bool) {
	for _, w := range wants {
		i := slices.Index(w.holders, h)
		w.holders = slices.Delete(w.holders, i, i+1)
		shrank = shrank || !slices.Contains(w.holders, h)
		if !w.held {
			h.missing--
		}
		if len(w.holders) > 0 {
			continue
		}
		delete(inv.wanted, w.ref.ID)
		delete(inv.lacking, w.ref.ID)
		delete(inv.pressing, w.ref.ID)
		if w.held {
			inv.unwanted[w.ref.ID] = time.Time{}
		}
	}
	return shrank
}
