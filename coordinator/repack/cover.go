package repack

import (
	"cmp"
	"slices"
	"sort"
)

// span is the bytes of a chunk from start up to end.
type span struct{ start, end uint32 }

// cover is a set of bytes in one chunk.
type cover []span

func (c *cover) add(s span) {
	if n := len(*c) - 1; n >= 0 && (*c)[n].end == s.start {
		(*c)[n].end = s.end
		return
	}
	*c = append(*c, s)
}

// merge sorts c and unites the spans that overlap.
func (c *cover) merge() {
	slices.SortFunc(*c, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := (*c)[:0]
	for _, s := range *c {
		if n := len(merged) - 1; n >= 0 && s.start < merged[n].end {
			merged[n].end = max(merged[n].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	*c = merged
}

func (c *cover) size() (total int64) {
	c.merge()
	for _, s := range *c {
		total += int64(s.end - s.start)
	}
	return total
}

// around returns the span that holds offset, in a merged cover that has one.
func (c cover) around(offset uint32) span {
	return c[sort.Search(len(c), func(i int) bool { return c[i].end > offset })]
}
