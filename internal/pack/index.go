package pack

import (
	"iter"

	"spate/internal/block"
	"spate/internal/chunk"
)

const (
	// maxCopies is how many places of one block are compared for the longest match.
	maxCopies = 4

	// maxOwnParts bounds the memory spent on finding a put's own repeats, to
	// about 8 MiB. It covers the first 5 GiB of new bytes.
	maxOwnParts = 1 << 17
)

// Index finds blocks in chunks. The zero Index is empty.
type Index struct {
	chunks  []indexed
	first   map[uint64]spot // by the low half of a hash
	streaks map[block.Hash]streak
	own     int // parts that the put itself added
}

type indexed struct {
	ref   chunk.Ref
	parts []block.Part
	next  []spot // for each part, the next one with that low half, if any
}

// spot is a part of an indexed chunk. Parts count from 1, so that the zero spot
// is none.
type spot struct{ chunk, part uint32 }

// streak is the longest row of copies of one block.
type streak struct {
	at    spot
	bytes uint32
}

// Add offers a chunk and its encoded block list for reuse. Of two chunks that
// match equally well, the one added first is used. A list that cannot be read,
// such as a newer one, only means that its chunk is not reused. Add reports
// whether the list covers the whole chunk.
func (x *Index) Add(ref chunk.Ref, blocks []byte) (whole bool) {
	parts, err := block.Decode(blocks, ref.Size)
	if err != nil {
		return false
	}
	x.add(ref, parts)
	var listed uint32
	for _, p := range parts {
		listed += p.Length
	}
	return listed == ref.Size
}

// addOwn numbers a chunk of this put, whose Ref is not known yet.
func (x *Index) addOwn(parts []block.Part) {
	if x.own += len(parts); x.own > maxOwnParts {
		parts = nil
	}
	x.add(chunk.Ref{}, parts)
}

func (x *Index) add(ref chunk.Ref, parts []block.Part) {
	if x.first == nil {
		x.first, x.streaks = map[uint64]spot{}, map[block.Hash]streak{}
	}
	number := uint32(len(x.chunks))
	x.chunks = append(x.chunks, indexed{ref, parts, make([]spot, len(parts))})
	var row streak
	for i, p := range parts {
		at := spot{number, uint32(i + 1)}
		if i == 0 || parts[i-1].Hash != p.Hash || !parts[i-1].Whole() || parts[i-1].End() != p.Offset {
			row = streak{at, p.Length}
			x.link(at, p.Hash)
		} else if row.bytes += p.Length; row.bytes > x.streaks[p.Hash].bytes {
			x.streaks[p.Hash] = row
		}
	}
}

// link makes a part findable, unless its block has enough places already.
func (x *Index) link(at spot, hash block.Hash) {
	last, ok := x.first[hash.Lo]
	if !ok {
		x.first[hash.Lo] = at
		return
	}
	for copies := 0; ; last = *x.next(last) {
		if p := x.part(last); p.Whole() && p.Hash == hash {
			copies++
		}
		if copies == maxCopies {
			return
		}
		if *x.next(last) == (spot{}) {
			*x.next(last) = at
			return
		}
	}
}

func (x *Index) part(at spot) *block.Part { return &x.chunks[at.chunk].parts[at.part-1] }
func (x *Index) next(at spot) *spot       { return &x.chunks[at.chunk].next[at.part-1] }

// after returns the part that starts where the one at at ends, or nil.
func (x *Index) after(at spot) *block.Part {
	if parts := x.chunks[at.chunk].parts; int(at.part) < len(parts) && parts[at.part].Offset == parts[at.part-1].End() {
		return &parts[at.part]
	}
	return nil
}

// find yields places that hold some of b, the preferred ones first.
func (x *Index) find(b block.Block) iter.Seq2[spot, *block.Part] {
	return func(yield func(spot, *block.Part) bool) {
		for at := x.first[b.Hash.Lo]; at != (spot{}); at = *x.next(at) {
			if p := x.part(at); same(p.Block, b) && !yield(at, p) {
				return
			}
		}
		if row, ok := x.streaks[b.Hash]; ok && same(x.part(row.at).Block, b) {
			yield(row.at, x.part(row.at))
		}
	}
}

// nextKnown returns the first offset in b past from that a chunk holds, or else
// the size of b.
func (x *Index) nextKnown(b block.Block, from uint32) uint32 {
	next := b.Size
	for _, p := range x.find(b) {
		if p.From > from {
			next = min(next, p.From)
		}
	}
	return next
}

func same(a, b block.Block) bool { return a.Hash == b.Hash && a.Size == b.Size }
