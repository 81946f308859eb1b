package repack

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sort"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
)

// Store holds the chunks that Apply reads and writes.
type Store interface {
	// ReadAt fills p from offset in a chunk.
	ReadAt(id chunk.ID, p []byte, offset int64) error
	// Blocks returns a chunk's encoded block list, or nil.
	Blocks(id chunk.ID) []byte
	// Add stores a new chunk. It must not keep data after it returns.
	Add(ctx context.Context, ref chunk.Ref, data, blocks []byte) error
}

// Apply copies the bytes that move into new chunks, and returns a manifest of
// the same files that uses them. m must be the manifest that was planned for.
func (mv Moves) Apply(ctx context.Context, m *manifest.Manifest, s Store) (*manifest.Manifest, error) {
	if mv.bytes == 0 {
		return m, nil
	}
	buf := chunk.GetBuffer()
	defer chunk.PutBuffer(buf)
	w := writer{store: s, chunks: slices.Clone(m.Chunks), data: buf[:0], lists: map[uint32][]block.Part{}}
	copied := map[source]manifest.Extent{}
	for from, e := range mv.copies(m) {
		to, err := w.copy(ctx, e)
		if err != nil {
			return nil, err
		}
		copied[from] = to
	}
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	return mv.rewrite(m, copied, w.chunks), nil
}

func (mv Moves) rewrite(m *manifest.Manifest, copied map[source]manifest.Extent, chunks []chunk.Ref) *manifest.Manifest {
	files := slices.Clone(m.Files)
	for at, from := range mv.sources(m) {
		f := &files[at.file]
		if &f.Extents[0] == &m.Files[at.file].Extents[0] {
			f.Extents = slices.Clone(f.Extents)
		}
		e, to := &f.Extents[at.extent], copied[from]
		e.Chunk, e.Offset = to.Chunk, to.Offset+e.Offset-from.Start
	}
	var b manifest.Builder
	for _, f := range files {
		b.Add(f, chunks)
	}
	return b.Manifest()
}

// source is a run of bytes that is copied once, however many extents use it.
type source struct {
	chunk uint32
	manifest.Span
	only place // of a joined extent, which needs a copy of its own
}

var anywhere = place{-1, -1}

// sources yields each extent that moves, with the bytes that it moves in.
func (mv Moves) sources(m *manifest.Manifest) iter.Seq2[place, source] {
	covers := make([]manifest.Cover, len(m.Chunks))
	for at, e := range extents(m) {
		if mv.emptied[e.Chunk] && !mv.joined[at] {
			covers[e.Chunk] = append(covers[e.Chunk], e.Span())
		}
	}
	for i := range covers {
		covers[i].Merge()
	}
	return func(yield func(place, source) bool) {
		for at, e := range extents(m) {
			from := source{e.Chunk, e.Span(), at}
			if !mv.joined[at] {
				if !mv.emptied[e.Chunk] {
					continue
				}
				from.Span, from.only = covers[e.Chunk].Around(e.Offset), anywhere
			}
			if !yield(at, from) {
				return
			}
		}
	}
}

// copies yields each source once, in the order of the files.
func (mv Moves) copies(m *manifest.Manifest) iter.Seq2[source, manifest.Extent] {
	return func(yield func(source, manifest.Extent) bool) {
		seen := map[source]bool{}
		for _, s := range mv.sources(m) {
			if !seen[s] && !yield(s, manifest.Extent{Chunk: s.chunk, Offset: s.Start, Length: s.End - s.Start}) {
				return
			}
			seen[s] = true
		}
	}
}

func extents(m *manifest.Manifest) iter.Seq2[place, manifest.Extent] {
	return func(yield func(place, manifest.Extent) bool) {
		for i := range m.Files {
			for j, e := range m.Files[i].Extents {
				if !yield(place{i, j}, e) {
					return
				}
			}
		}
	}
}

// writer fills new chunks. It never splits an extent: a later put takes the
// longest match, and would go back to the old chunk for it.
type writer struct {
	store  Store
	chunks []chunk.Ref             // the manifest's, then the new ones
	lists  map[uint32][]block.Part // of the chunks read for the open one
	data   []byte
	parts  []block.Part
}

// copy appends the bytes of e, and returns where they are.
func (w *writer) copy(ctx context.Context, e manifest.Extent) (manifest.Extent, error) {
	parts := w.partsIn(e)
	if len(w.data)+int(e.Length) > chunk.MaxSize || len(w.parts)+len(parts) > block.MaxParts {
		if err := w.flush(ctx); err != nil {
			return manifest.Extent{}, err
		}
	}
	to := manifest.Extent{Chunk: uint32(len(w.chunks)), Offset: uint32(len(w.data)), Length: e.Length}
	w.data = w.data[:to.Offset+to.Length]
	id := w.chunks[e.Chunk].ID
	if err := w.store.ReadAt(id, w.data[to.Offset:], int64(e.Offset)); err != nil {
		return manifest.Extent{}, fmt.Errorf("repack chunk %s: %w", id.Short(), err)
	}
	for _, p := range parts {
		p = p.Cut(e.Offset, e.Offset+e.Length)
		p.Offset = to.Offset + p.Offset - e.Offset
		w.parts = append(w.parts, p)
	}
	return to, nil
}

// partsIn returns the listed parts that overlap e.
func (w *writer) partsIn(e manifest.Extent) []block.Part {
	list, ok := w.lists[e.Chunk]
	if !ok {
		ref := w.chunks[e.Chunk]
		list, _ = block.Decode(w.store.Blocks(ref.ID), ref.Size) // A bad list costs only later reuse.
		w.lists[e.Chunk] = list
	}
	list = list[sort.Search(len(list), func(i int) bool { return list[i].End() > e.Offset }):]
	return list[:sort.Search(len(list), func(i int) bool { return list[i].Offset >= e.Offset+e.Length })]
}

func (w *writer) flush(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ref := chunk.Sum(w.data)
	if err := w.store.Add(ctx, ref, w.data, block.Encode(w.parts)); err != nil {
		return fmt.Errorf("store repacked chunk %s: %w", ref.ID.Short(), err)
	}
	w.chunks, w.data, w.parts = append(w.chunks, ref), w.data[:0], w.parts[:0]
	clear(w.lists)
	return nil
}
