// Package packtest stands in for a cluster's chunks in tests of packing.
package packtest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/pack"
)

// Random returns size bytes that depend only on seed.
func Random(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // It never fails.
	return b
}

// Chunks holds chunks in memory, and refuses bad ones. The zero Chunks is empty.
type Chunks struct {
	mu   sync.Mutex
	held map[chunk.ID]held
}

type held struct{ data, blocks []byte }

// Add stores a copy of a chunk, unless it is there already.
func (c *Chunks) Add(_ context.Context, ref chunk.Ref, data, blocks []byte) error {
	if sha256.Sum256(data) != ref.ID || len(data) != int(ref.Size) {
		return chunk.ErrCorrupt
	}
	if _, err := block.Decode(blocks, ref.Size); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		c.held = map[chunk.ID]held{}
	}
	if _, ok := c.held[ref.ID]; !ok {
		c.held[ref.ID] = held{bytes.Clone(data), blocks}
	}
	return nil
}

func (c *Chunks) get(id chunk.ID) held {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[id]
}

// Blocks returns a chunk's encoded block list.
func (c *Chunks) Blocks(id chunk.ID) []byte { return c.get(id).blocks }

// ReadAt fills p from a chunk.
func (c *Chunks) ReadAt(id chunk.ID, p []byte, offset int64) error {
	_, err := bytes.NewReader(c.get(id).data).ReadAt(p, offset)
	return err
}

// Read returns the bytes of f, a file of m, if they have its SHA-256.
func (c *Chunks) Read(m *manifest.Manifest, f *manifest.File) ([]byte, error) {
	data := make([]byte, f.Size)
	rest := data
	for _, e := range f.Extents {
		if err := c.ReadAt(m.Chunks[e.Chunk].ID, rest[:e.Length], int64(e.Offset)); err != nil {
			return nil, fmt.Errorf("read %q: %w", f.Path, err)
		}
		rest = rest[e.Length:]
	}
	if sha256.Sum256(data) != f.SHA256 {
		return nil, fmt.Errorf("read %q: %w", f.Path, chunk.ErrCorrupt)
	}
	return data, nil
}

// Collect drops the chunks that none of kept uses, and returns the size of the
// rest.
func (c *Chunks) Collect(kept ...*manifest.Manifest) (size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := map[chunk.ID]held{}
	for _, ref := range Refs(kept...) {
		left[ref.ID] = c.held[ref.ID]
		size += int64(ref.Size)
	}
	c.held = left
	return size
}

// Refs lists the chunks of versions in order, each once.
func Refs(versions ...*manifest.Manifest) (refs []chunk.Ref) {
	seen := map[chunk.ID]bool{}
	for _, m := range versions {
		for _, ref := range m.Chunks {
			if !seen[ref.ID] {
				seen[ref.ID], refs = true, append(refs, ref)
			}
		}
	}
	return refs
}

// Put packs src into c, reusing the chunks offered. It also returns how many
// bytes were new.
func (c *Chunks) Put(ctx context.Context, src pack.Source, offered []chunk.Ref) (*manifest.Manifest, int64, error) {
	s := &sink{chunks: c, offered: offered}
	m, err := pack.Pack(ctx, src, s)
	if err != nil {
		return nil, 0, err
	}
	return m, s.fresh, m.Check()
}

type sink struct {
	chunks  *Chunks
	offered []chunk.Ref
	fresh   int64
}

func (s *sink) Index(context.Context) (*pack.Index, error) {
	index := new(pack.Index)
	for _, ref := range s.offered {
		index.Add(ref, s.chunks.Blocks(ref.ID))
	}
	return index, nil
}

func (s *sink) Store(ctx context.Context, c pack.Chunk) error {
	return s.chunks.Add(ctx, c.Ref, c.Data, c.Blocks)
}

func (s *sink) Progress(read, reused int64) { s.fresh = read - reused }
