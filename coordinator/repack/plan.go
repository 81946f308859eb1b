// Package repack keeps a much-updated release compact: it moves a version's
// bytes out of chunks that are largely dead, and joins its tiny extents.
package repack

import (
	"cmp"
	"slices"

	"spate/internal/manifest"
)

const (
	// deadPercent is how many dead bytes a version's chunks may hold for each
	// hundred in use. More would move less, but emptied chunks stay on disk
	// until the older versions go, and both must fit in 1.5 times the content.
	deadPercent = 31

	// A file may have spareExtents, and one more for each meanExtent bytes.
	meanExtent   = 64 << 10
	spareExtents = 8

	// maxStretch is where a run of small extents is long enough to stand alone.
	maxStretch = 1 << 20
)

// Moves says which extents of a manifest go into new chunks. The zero Moves
// moves nothing.
type Moves struct {
	emptied map[uint32]bool // chunks that every extent leaves, by index
	joined  map[place]bool  // extents that are laid beside their neighbours
	bytes   int64
}

// place is the position of an extent in a manifest.
type place struct{ file, extent int }

// Bytes is the total size of the new chunks.
func (mv Moves) Bytes() int64 { return mv.bytes }

// Plan chooses the least that m should move. kept are the other kept versions
// that share chunks with m: a byte is dead when neither they nor m use it.
func Plan(m *manifest.Manifest, kept []*manifest.Manifest) Moves {
	mv := Moves{emptied: deadest(m, kept), joined: map[place]bool{}}
	for i := range m.Files {
		for _, s := range crowded(&m.Files[i]) {
			for j := range s.count {
				mv.joined[place{i, s.first + j}] = true
			}
		}
	}
	for _, e := range mv.copies(m) {
		mv.bytes += int64(e.Length)
	}
	return mv
}

// deadest picks the chunks that shed the most dead bytes for each byte moved,
// until few enough are left.
func deadest(m *manifest.Manifest, kept []*manifest.Manifest) map[uint32]bool {
	own, used := usage(m, kept)
	dead := func(i uint32) int64 { return int64(m.Chunks[i].Size) - used[i] }
	var excess int64
	order := make([]uint32, len(m.Chunks))
	for i := range order {
		order[i] = uint32(i)
		excess += 100*dead(uint32(i)) - deadPercent*used[i]
	}
	slices.SortStableFunc(order, func(a, b uint32) int { return cmp.Compare(dead(b)*own[a], dead(a)*own[b]) })
	emptied := map[uint32]bool{}
	for _, i := range order {
		if excess <= 0 {
			break
		}
		emptied[i] = true
		excess -= 100 * dead(i)
	}
	return emptied
}

// usage counts, for each chunk of m, the bytes that m uses and the bytes that m
// or any of kept uses.
func usage(m *manifest.Manifest, kept []*manifest.Manifest) (own, used []int64) {
	inUse := manifest.NewUsage(m.Chunks)
	count := func(versions ...*manifest.Manifest) []int64 {
		for _, v := range versions {
			inUse.Add(v)
		}
		sizes := make([]int64, len(m.Chunks))
		for i, ref := range m.Chunks {
			sizes[i] = inUse[ref.ID].Size()
		}
		return sizes
	}
	own = count(m)
	return own, count(kept...)
}

// stretch is a run of small extents in a file.
type stretch struct {
	first, count int
	bytes        int64
}

// crowded picks the stretches that cost least to join, until f has few enough
// extents.
func crowded(f *manifest.File) []stretch {
	excess := len(f.Extents) - spareExtents - int(f.Size/meanExtent)
	if excess <= 0 {
		return nil
	}
	all := stretches(f.Extents)
	slices.SortStableFunc(all, func(a, b stretch) int {
		return cmp.Compare(a.bytes*int64(b.count-1), b.bytes*int64(a.count-1))
	})
	n := 0
	for ; n < len(all) && excess > 0; n++ {
		excess -= all[n].count - 1
	}
	return all[:n]
}

func stretches(extents []manifest.Extent) (all []stretch) {
	for i := 0; i < len(extents); {
		s := stretch{first: i}
		for ; i < len(extents) && extents[i].Length < 2*meanExtent && s.bytes < maxStretch; i++ {
			s.count++
			s.bytes += int64(extents[i].Length)
		}
		if s.count > 1 {
			all = append(all, s)
		}
		i = max(i, s.first+1)
	}
	return all
}
