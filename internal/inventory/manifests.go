package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/store"
	"spate/proto/pb"
)

// manifestIdle is how long an unused manifest of a version that is not live
// stays in memory, at least.
const manifestIdle = 10 * time.Second

// Reader fills p from the start of a chunk.
type Reader func(ref chunk.Ref, p []byte) error

// ReadAll joins the chunks of an encoded list.
func ReadAll(encodedRefs []byte, read Reader) ([]byte, error) {
	refs := catalog.Refs(encodedRefs)
	size := 0
	for _, ref := range refs {
		size += int(ref.Size)
	}
	data := make([]byte, size)
	rest := data
	for _, ref := range refs {
		if err := read(ref, rest[:ref.Size]); err != nil {
			return nil, err
		}
		rest = rest[ref.Size:]
	}
	return data, nil
}

// ReadManifest reads a manifest from wherever content says that it is.
func ReadManifest(content *pb.Content, read Reader) (*manifest.Manifest, error) {
	if len(content.Chunks) == 0 {
		return manifest.Decode(content.Inline)
	}
	data, err := ReadAll(content.Chunks, read)
	if err != nil {
		return nil, fmt.Errorf("read manifest: %w", err)
	}
	return manifest.Decode(data)
}

// Manifest returns v's manifest: from memory if it is live or was used lately,
// and otherwise through read.
func (inv *Inventory) Manifest(v *pb.Version, read Reader) (*manifest.Manifest, error) {
	inv.mu.RLock()
	h, content := inv.holdings[cluster.ContentID(v.Id)], v.Content
	if h != nil && h.content != nil {
		content = h.content
	}
	inv.mu.RUnlock()
	if h == nil {
		h = new(holding)
	}
	return h.load(content, read)
}

func (h *holding) load(content *pb.Content, read Reader) (*manifest.Manifest, error) {
	if m := h.cached(content); m != nil {
		return m, nil
	}
	if len(content.Chunks) > 0 {
		h.loading.Lock()
		defer h.loading.Unlock()
		if m := h.cached(content); m != nil {
			return m, nil
		}
	}
	m, err := ReadManifest(content, read)
	if err != nil {
		return nil, err
	}
	l := &loaded{content: content, manifest: m}
	l.used.Store(true)
	h.manifest.Store(l)
	return m, nil
}

func (h *holding) cached(content *pb.Content) *manifest.Manifest {
	l := h.manifest.Load()
	if l == nil || l.content != content {
		return nil
	}
	if !l.used.Load() {
		l.used.Store(true)
	}
	return l.manifest
}

// ReadManifests reads each large manifest once its chunks are here, until ctx
// ends. It also drops idle ones from memory.
func (inv *Inventory) ReadManifests(ctx context.Context) {
	tick := time.NewTicker(manifestIdle)
	defer tick.Stop()
	failed := map[*pb.Content]bool{}
	for {
		changed := inv.Changed()
		for h, content := range inv.readable() {
			if !failed[content] && !inv.read(h, content) {
				failed[content] = true
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-tick.C:
			clear(failed)
			inv.dropIdleManifests()
		}
	}
}

func (inv *Inventory) readable() map[*holding]*pb.Content {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	ready := map[*holding]*pb.Content{}
	for h := range inv.unread {
		if !slices.ContainsFunc(h.pieces, func(w *want) bool { return !w.held }) {
			ready[h] = h.content
		}
	}
	return ready
}

// read reports whether it is worth trying again before some time has passed.
func (inv *Inventory) read(h *holding, content *pb.Content) bool {
	m, err := h.load(content, func(ref chunk.Ref, p []byte) error { return inv.store.ReadAt(ref.ID, p, 0) })
	if err != nil {
		inv.log.Warn("cannot read a manifest", "id", h.id, "err", err)
		return errors.Is(err, store.ErrMissing)
	}
	inv.update(func() {
		if _, unread := inv.unread[h]; !unread || h.content != content {
			return
		}
		inv.list(h, m.Chunks)
		if h.class != Live {
			h.manifest.Store(nil)
		}
		if h.upload == nil {
			uploaded := h.uploaded
			h.uploaded = nil
			inv.shed(h, uploaded)
		}
		inv.settle(h)
	})
	return true
}

func (inv *Inventory) dropIdleManifests() {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	for h := range inv.large {
		if l := h.manifest.Load(); l != nil && h.class != Live && !l.used.Swap(false) {
			h.manifest.Store(nil)
		}
	}
}
