package pack

import (
	"spate/internal/block"
	"spate/internal/manifest"
)

// match follows a run of known bytes through every chunk that has them, and
// settles on one only when the run ends. The longest match makes the fewest
// extents, and keeps together what a repack has joined.
type match struct {
	index  *Index
	ends   []spot // the parts at which the run may stand, the preferred one first
	spare  []spot
	length uint32 // bytes matched and not yet taken
}

// predict returns the block that would continue the run.
func (m *match) predict() (block.Block, bool) {
	for _, at := range m.ends {
		if p := m.index.after(at); p != nil && p.From == 0 {
			return p.Block, true
		}
	}
	return block.Block{}, false
}

// extend continues the run with the bytes of b that begin at from. It returns
// how many it took; with none, the run is as it was.
func (m *match) extend(b block.Block, from uint32) uint32 {
	best := longest{spots: m.spare[:0]}
	for _, at := range m.ends {
		if p := m.index.after(at); p != nil && same(p.Block, b) && p.From == from {
			best.consider(spot{at.chunk, at.part + 1}, p.Length)
		}
	}
	if best.length > 0 {
		m.advance(best)
	}
	return best.length
}

// start is extend for a new run. The old one must have been taken.
func (m *match) start(b block.Block, from uint32) uint32 {
	best := longest{spots: m.spare[:0]}
	for at, p := range m.index.find(b) {
		if end := p.From + p.Length; p.From <= from && from < end {
			best.consider(at, end-from)
		}
	}
	m.advance(best)
	return best.length
}

func (m *match) advance(to longest) {
	m.ends, m.spare = to.spots, m.ends
	m.length += to.length
}

// take returns the bytes matched so far. The run may go on, as the next file.
func (m *match) take() (manifest.Extent, bool) {
	if m.length == 0 {
		return manifest.Extent{}, false
	}
	at := m.ends[0]
	e := manifest.Extent{Chunk: at.chunk, Offset: m.index.part(at).End() - m.length, Length: m.length}
	m.length = 0
	return e, true
}

// longest collects the spots that tie for the greatest length.
type longest struct {
	spots  []spot
	length uint32
}

func (l *longest) consider(at spot, length uint32) {
	if length > l.length {
		l.spots, l.length = l.spots[:0], length
	}
	if length == l.length {
		l.spots = append(l.spots, at)
	}
}
