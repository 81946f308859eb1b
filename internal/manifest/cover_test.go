package manifest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"spate/internal/chunk"
)

func TestUsageAgreesWithABitForEachByte(t *testing.T) {
	const size = 40
	rng := rand.New(rand.NewPCG(1, 2))
	refs := []chunk.Ref{chunk.Sum(make([]byte, size))}
	extent := func() Extent {
		offset := rng.Uint32N(size)
		return Extent{Offset: offset, Length: 1 + rng.Uint32N(min(8, size-offset))}
	}
	for range 500 {
		usage, used := NewUsage(refs), make([]bool, size)
		for range 3 {
			extents := []Extent{extent(), extent(), extent(), extent()}
			usage.Add(&Manifest{Chunks: refs, Files: []File{{Extents: extents}}})
			for _, e := range extents {
				copy(used[e.Offset:], slices.Repeat([]bool{true}, int(e.Length)))
			}
		}
		cover, s := *usage[refs[0].ID], extent().Span()
		got := make([]bool, size)
		for run := range cover.Within(s) {
			copy(got[run.Start:], slices.Repeat([]bool{true}, int(run.End-run.Start)))
		}
		want := slices.Concat(make([]bool, s.Start), used[s.Start:s.End], make([]bool, size-s.End))
		if !slices.Equal(got, want) || cover.Contains(s) == slices.Contains(used[s.Start:s.End], false) {
			t.Fatalf("%v within %v is %v, want %v; Contains says %t", cover, s, got, want, cover.Contains(s))
		}
	}
}
