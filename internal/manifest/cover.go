package manifest

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"spate/internal/chunk"
)

// Span is the bytes of a chunk from Start up to End.
type Span struct{ Start, End uint32 }

// Span is where e lies in its chunk.
func (e Extent) Span() Span { return Span{e.Offset, e.Offset + e.Length} }

// Cover is a set of bytes in one chunk. It must be merged before it is read.
type Cover []Span

// Merge sorts c and unites the spans that overlap.
func (c *Cover) Merge() {
	slices.SortFunc(*c, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	merged := (*c)[:0]
	for _, s := range *c {
		if n := len(merged) - 1; n >= 0 && s.Start < merged[n].End {
			merged[n].End = max(merged[n].End, s.End)
		} else {
			merged = append(merged, s)
		}
	}
	*c = merged
}

// Size counts the bytes of c.
func (c Cover) Size() (total int64) {
	for _, s := range c {
		total += int64(s.End - s.Start)
	}
	return total
}

// Around returns the span that holds offset, which c must have.
func (c Cover) Around(offset uint32) Span { return c.from(offset)[0] }

func (c Cover) from(offset uint32) Cover {
	return c[sort.Search(len(c), func(i int) bool { return c[i].End > offset }):]
}

// Within yields the unbroken runs of c that lie in s, cut to fit it.
func (c Cover) Within(s Span) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for rest := c.from(s.Start); len(rest) > 0 && rest[0].Start < s.End; {
			run := rest[0]
			for rest = rest[1:]; len(rest) > 0 && rest[0].Start == run.End && run.End < s.End; rest = rest[1:] {
				run.End = rest[0].End
			}
			if !yield(Span{max(run.Start, s.Start), min(run.End, s.End)}) {
				return
			}
		}
	}
}

// Contains reports whether c has every byte of s.
func (c Cover) Contains(s Span) bool {
	for run := range c.Within(s) {
		return run == s
	}
	return false
}

// Usage is which bytes of some chosen chunks are in use. Its covers are merged.
type Usage map[chunk.ID]*Cover

// NewUsage starts with no byte of refs in use.
func NewUsage(refs []chunk.Ref) Usage {
	u := make(Usage, len(refs))
	for _, ref := range refs {
		u[ref.ID] = new(Cover)
	}
	return u
}

// Add marks the bytes that m uses.
func (u Usage) Add(m *Manifest) {
	covers := make([]*Cover, len(m.Chunks))
	for i, ref := range m.Chunks {
		covers[i] = u[ref.ID]
	}
	for i := range m.Files {
		for _, e := range m.Files[i].Extents {
			switch c := covers[e.Chunk]; {
			case c == nil:
			case len(*c) > 0 && (*c)[len(*c)-1].End == e.Offset:
				(*c)[len(*c)-1].End += e.Length
			default:
				*c = append(*c, e.Span())
			}
		}
	}
	for _, c := range covers {
		if c != nil {
			c.Merge()
		}
	}
}

// AddWhole marks every byte of refs.
func (u Usage) AddWhole(refs []chunk.Ref) {
	for _, ref := range refs {
		if c := u[ref.ID]; c != nil {
			*c = Cover{{0, ref.Size}}
		}
	}
}

// Partial reports whether ref is a chosen chunk with bytes that are not in use.
func (u Usage) Partial(ref chunk.Ref) bool {
	c := u[ref.ID]
	return c != nil && !c.Contains(Span{0, ref.Size})
}

// Covers reports whether all the bytes of m, whose chunks must be among the
// chosen ones, are in use.
func (u Usage) Covers(m *Manifest) bool {
	for i := range m.Files {
		for _, e := range m.Files[i].Extents {
			if !u[m.Chunks[e.Chunk].ID].Contains(e.Span()) {
				return false
			}
		}
	}
	return true
}
