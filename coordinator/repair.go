package coordinator

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/chunk"
	"spate/internal/notify"
	"spate/internal/store"
	"spate/internal/transfer"
)

const (
	maxRepairs = 4
	repairRest = time.Second
	// nodeDelay is how long a chunk must have been on no other coordinator
	// before it is taken from a node, whose traffic costs money.
	nodeDelay = 2 * time.Second
)

// repairer fetches the chunks that this coordinator lacks. It is how followers
// get their copies, and how a lost or bad chunk is replaced.
type repairer struct {
	*coordinator
	wake notify.Flag

	mu        sync.Mutex
	demanded  map[chunk.ID]chunk.Ref
	running   map[chunk.ID]*atomic.Int64
	orphaned  map[chunk.ID]time.Time // since when no other coordinator has had it
	resting   map[chunk.ID]time.Time // until when it is left alone, after a failure
	fullUntil time.Time
}

func newRepairer(c *coordinator) *repairer {
	return &repairer{
		coordinator: c, wake: notify.NewFlag(), demanded: map[chunk.ID]chunk.Ref{}, running: map[chunk.ID]*atomic.Int64{},
		orphaned: map[chunk.ID]time.Time{}, resting: map[chunk.ID]time.Time{},
	}
}

// demand puts a chunk that a reader waits for first.
func (r *repairer) demand(ref chunk.Ref) (moving bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if moved := r.running[ref.ID]; moved != nil {
		return moved.Load() > 0
	}
	r.demanded[ref.ID] = ref
	r.wake.Raise()
	return false
}

func (r *repairer) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for ctx.Err() == nil {
		changed, reported := r.Inventory.Changed(), r.fleet.Changed()
		var retry <-chan time.Time
		if r.round(ctx, &workers) {
			retry = time.After(repairRest / 4)
		} else {
			reported = nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-reported:
		case <-r.wake:
		case <-retry:
		}
	}
}

// round starts what repairs it can, and reports whether any must wait.
func (r *repairer) round(ctx context.Context, workers *sync.WaitGroup) (waiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.Before(r.fullUntil) {
		return true
	}
	maps.DeleteFunc(r.resting, func(_ chunk.ID, until time.Time) bool { return now.After(until) })
	skip := func(id chunk.ID) bool {
		_, resting := r.resting[id]
		return resting || r.running[id] != nil
	}
	// Chunks without a source are passed over, so more are looked at than run.
	refs := slices.Collect(maps.Values(r.demanded))
	refs = append(refs, r.Inventory.Lacking(8*maxRepairs, skip)...)
	clear(r.demanded)
	if len(refs) == 0 {
		clear(r.orphaned)
	}
	for _, ref := range refs {
		if len(r.running) >= maxRepairs {
			break
		}
		if skip(ref.ID) || r.Store.Has(ref.ID) {
			continue
		}
		address := r.source(ref.ID, now)
		if address == "" {
			waiting = true
			continue
		}
		moved := new(atomic.Int64)
		r.running[ref.ID] = moved
		workers.Go(func() { r.fetch(ctx, transfer.Request{Ref: ref, Address: address, Moved: moved}) })
	}
	return waiting || len(r.resting) > 0
}

func (r *repairer) source(id chunk.ID, now time.Time) string {
	sources, nodes := r.fleet.Sources(id)
	if len(sources) == 0 && len(nodes) > 0 {
		if r.orphaned[id].IsZero() {
			r.orphaned[id] = now
		}
		if now.Sub(r.orphaned[id]) >= nodeDelay || len(r.raft.Servers()) == 1 {
			sources = nodes
		}
	}
	if len(sources) == 0 {
		return ""
	}
	return sources[rand.N(len(sources))]
}

func (r *repairer) fetch(ctx context.Context, request transfer.Request) {
	err := r.Exchange.Fetch(ctx, request)
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.wake.Raise()
	delete(r.running, request.Ref.ID)
	if errors.Is(err, store.ErrNoRoom) { // the load report says so
		r.fullUntil = time.Now().Add(repairRest)
	} else if err != nil && ctx.Err() == nil {
		r.Log.Warn("cannot copy a chunk", "err", err)
		r.resting[request.Ref.ID] = time.Now().Add(repairRest)
	}
}
