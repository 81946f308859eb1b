package catalog

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"spate/internal/boltfile"
	"spate/internal/cluster"
	"spate/internal/notify"
	"spate/proto/pb"
)

const (
	// recentChanges is how far behind a node may be and still get changes
	// instead of the whole catalog.
	recentChanges = 8192
	// maxChangeBytes bounds the changes that a node gets at once, so that any
	// number of them fits in a message. The whole catalog comes in pages.
	maxChangeBytes = 8 << 20
	// maxUnsaved bounds the records that wait to be written.
	maxUnsaved = 4096
)

// Observer is told of each change before readers can see it. It must not call
// the replica's other methods.
type Observer func(old, next *State, change *pb.Change)

// Replica is one server's copy of the catalog. It is kept on disk too, so that
// a server that restarts alone still answers downloads.
type Replica struct {
	db       *boltfile.DB
	log      *slog.Logger
	state    atomic.Pointer[State]
	settings atomic.Pointer[Settings]
	changed  notify.Broadcast
	members  notify.Broadcast

	mu        sync.Mutex
	raftIndex uint64
	recent    []*pb.Change // consecutive, and ending at the current state
	unsaved   map[key]struct{}
	failing   bool // the last save failed
	observers []Observer
	draft     *draft // nil unless it is being rebuilt
}

// OpenReplica loads the catalog saved at path. A missing or damaged one is
// empty until the feed or raft fills it.
func OpenReplica(path string, log *slog.Logger) (*Replica, error) {
	r := &Replica{log: log, unsaved: map[key]struct{}{}}
	var s *State
	var at position
	var err error
	r.db, err = boltfile.Open(path, log, func(tx boltfile.Tx) (err error) {
		s, at, err = load(tx)
		return err
	})
	if err != nil {
		return nil, err
	}
	settings := s.Settings()
	r.raftIndex = at.RaftIndex
	r.settings.Store(&settings)
	r.state.Store(s)
	return r, nil
}

// State returns the current catalog.
func (r *Replica) State() *State { return r.state.Load() }

// Settings returns the current settings, parsed once for each change to them.
func (r *Replica) Settings() *Settings { return r.settings.Load() }

// Changed returns a channel that the next change closes.
func (r *Replica) Changed() <-chan struct{} { return r.changed.Next() }

// MembersChanged returns a channel that the next change to a member closes.
func (r *Replica) MembersChanged() <-chan struct{} { return r.members.Next() }

// Until waits for a catalog of which done is true.
func (r *Replica) Until(ctx context.Context, done func(*State) bool) error {
	return r.changed.Until(ctx, func() bool { return done(r.State()) })
}

// Position returns the catalog and the index of the last raft entry in it.
func (r *Replica) Position() (*State, uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draft != nil {
		return r.draft.state, r.draft.raftIndex
	}
	return r.State(), r.raftIndex
}

// Observe tells o of the catalog so far, as one change, and of each later one.
func (r *Replica) Observe(o Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	empty := New(0)
	o(empty, r.State(), empty.Diff(r.State()))
	r.observers = append(r.observers, o)
}

// Apply makes the next change. On nodes raftIndex is 0.
func (r *Replica) Apply(change *pb.Change, raftIndex uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draft != nil {
		r.draft = &draft{r.draft.state.Apply(change), raftIndex}
		return
	}
	if len(r.recent) == 2*recentChanges {
		r.recent = slices.Clone(r.recent[recentChanges:])
	}
	r.recent = append(r.recent, change)
	r.advance(r.State().Apply(change), change, raftIndex)
}

// Replace swaps in a whole catalog.
func (r *Replica) Replace(next *State, raftIndex uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draft != nil {
		r.draft = &draft{next, raftIndex}
		return
	}
	r.recent = nil
	r.advance(next, r.State().Diff(next), raftIndex)
}

func (r *Replica) advance(next *State, change *pb.Change, raftIndex uint64) {
	old := r.State()
	var keys []key
	for _, record := range change.Delete {
		keys = append(keys, old.doomed(record)...)
	}
	for _, record := range change.Put {
		keys = append(keys, keyOf(record))
	}
	// Uploads change often and answer no download, so they may wait to be saved.
	urgent := len(r.unsaved) > maxUnsaved
	for _, k := range keys {
		r.unsaved[k] = struct{}{}
		urgent = urgent || k.table != tableUpload && k.table != tableUploadChunk
	}
	r.raftIndex = raftIndex
	if urgent {
		r.flush(next)
	}
	if slices.ContainsFunc(keys, func(k key) bool { return k.table == tableSetting }) {
		settings := next.Settings()
		r.settings.Store(&settings)
	}
	for _, o := range r.observers {
		o(old, next, change)
	}
	r.state.Store(next)
	r.changed.Send()
	if slices.ContainsFunc(keys, func(k key) bool { return k.table == tableMember }) {
		r.members.Send()
	}
}

// flush may fail: raft or the feed brings again whatever was not saved.
func (r *Replica) flush(s *State) {
	// bbolt is fast at many inserts only when they come in order.
	keys := slices.SortedFunc(maps.Keys(r.unsaved), key.compare)
	err := r.db.Update(func(tx boltfile.Tx) error { return save(tx, s, r.raftIndex, keys) })
	if err == nil {
		r.unsaved = map[key]struct{}{}
	} else if !r.failing {
		r.log.Error("cannot save the catalog; trying again at each change", "err", err)
	}
	r.failing = err != nil
}

// Since returns the catalog and the changes that led to it from seq. It
// returns false when they are no longer all known, or are too large to send.
func (r *Replica) Since(seq cluster.Seq) (*State, []*pb.Change, bool) {
	s, changes, known := r.recentSince(seq)
	size := 0
	for _, c := range changes {
		if size += proto.Size(c); size > maxChangeBytes {
			return s, nil, false
		}
	}
	return s, changes, known
}

func (r *Replica) recentSince(seq cluster.Seq) (*State, []*pb.Change, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.State()
	if seq > s.seq || s.seq-seq > cluster.Seq(len(r.recent)) {
		return s, nil, false
	}
	return s, slices.Clip(r.recent[len(r.recent)-int(s.seq-seq):]), true
}

// Close saves what is unsaved.
func (r *Replica) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.flush(r.State())
	return r.db.Close()
}
