package manifest

import (
	"slices"

	"spate/internal/chunk"
)

// Builder assembles a manifest from files whose extents index other chunk
// tables. Files must be added in order of path. The zero Builder is ready.
type Builder struct {
	m     Manifest
	index map[chunk.ID]uint32
}

// Add appends f, whose extents index chunks. Extents that touch are joined.
func (b *Builder) Add(f File, chunks []chunk.Ref) {
	extents := make([]Extent, 0, len(f.Extents))
	for _, e := range f.Extents {
		e.Chunk = b.intern(chunks[e.Chunk])
		extents = AppendExtent(extents, e)
	}
	f.Extents = slices.Clip(extents)
	b.m.Files = append(b.m.Files, f)
}

// Manifest returns what has been added. The builder must not be used again.
func (b *Builder) Manifest() *Manifest { return &Manifest{Chunks: b.m.Chunks, Files: b.m.Files} }

func (b *Builder) intern(ref chunk.Ref) uint32 {
	i, ok := b.index[ref.ID]
	if !ok {
		if b.index == nil {
			b.index = map[chunk.ID]uint32{}
		}
		i = uint32(len(b.m.Chunks))
		b.index[ref.ID] = i
		b.m.Chunks = append(b.m.Chunks, ref)
	}
	return i
}

// AppendExtent adds e to extents, as part of the last one if the two touch.
func AppendExtent(extents []Extent, e Extent) []Extent {
	if n := len(extents) - 1; n >= 0 && extents[n].Chunk == e.Chunk && extents[n].Offset+extents[n].Length == e.Offset {
		extents[n].Length += e.Length
		return extents
	}
	return append(extents, e)
}
