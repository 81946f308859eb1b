package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/inventory"
	"spate/internal/manifest"
	"spate/internal/store"
	"spate/proto/pb"
)

const (
	demandEvery = 500 * time.Millisecond
	// demandLimit is how long a reader waits for a chunk that is not moving.
	demandLimit = 30 * time.Second
)

// Demand asks for a chunk that somebody waits for. It never blocks, may be
// called for one chunk any number of times, and reports whether the wait is
// worth going on with however long it has been.
type Demand func(ref chunk.Ref) (moving bool)

// Content reads versions, waiting for any chunk that is not here yet.
type Content struct {
	inventory *inventory.Inventory
	store     *store.Store
	demand    Demand
}

// Manifest returns a version's manifest.
func (c *Content) Manifest(ctx context.Context, v *pb.Version) (*manifest.Manifest, error) {
	return c.inventory.Manifest(v, c.Reader(ctx))
}

// Reader reads whole chunks.
func (c *Content) Reader(ctx context.Context) inventory.Reader {
	return func(ref chunk.Ref, p []byte) error { return c.ReadAt(ctx, ref, p, 0) }
}

// ReadAt fills p from a chunk, starting at offset.
func (c *Content) ReadAt(ctx context.Context, ref chunk.Ref, p []byte, offset int64) error {
	h, err := c.Open(ctx, ref)
	if err != nil {
		return err
	}
	defer h.Release()
	_, err = h.File.ReadAt(p, offset)
	return err
}

// Pin keeps a version's chunks from being collected.
func (c *Content) Pin(id cluster.ContentID) (unpin func()) { return c.inventory.Pin(id) }

// Prefetch asks for a chunk that will be opened soon.
func (c *Content) Prefetch(ref chunk.Ref) {
	if !c.store.Has(ref.ID) {
		c.demand(ref)
	}
}

// Open returns a chunk that has passed its check.
func (c *Content) Open(ctx context.Context, ref chunk.Ref) (*store.Handle, error) {
	h, err := c.store.Acquire(ref.ID)
	if !errors.Is(err, store.ErrMissing) {
		return h, err
	}
	tick := time.NewTicker(demandEvery)
	defer tick.Stop()
	for movedAt := time.Now(); time.Since(movedAt) < demandLimit; {
		changed := c.inventory.Changed()
		if h, err = c.store.Acquire(ref.ID); !errors.Is(err, store.ErrMissing) {
			return h, err
		}
		if c.demand(ref) {
			movedAt = time.Now()
		}
		select {
		case <-changed:
		case <-tick.C:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("%w, and no server that has it can be reached", err)
}
