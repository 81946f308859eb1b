package planner

import (
	"math/bits"
	"slices"

	"spate/internal/cluster"
)

// Grid is a group's chunks, in order, folded into cells. It holds until the
// planner next changes.
type Grid struct {
	planner *Planner
	cells   []gridCell
}

// gridCell has its chunks as parts of a bitset, so that a node is asked about
// up to 64 of them at once.
type gridCell struct {
	chunks int
	words  []gridWord
}

type gridWord struct {
	at   int
	mask uint64
}

// Grid folds a group into at most cells cells.
func (p *Planner) Grid(id cluster.ContentID, cells int) Grid {
	g := p.groups[id]
	if g == nil || cells <= 0 {
		return Grid{planner: p}
	}
	grid := Grid{p, make([]gridCell, min(cells, len(g.pieces)))}
	var indexes []int
	for i := range grid.cells {
		indexes = indexes[:0]
		for _, c := range g.pieces[i*len(g.pieces)/len(grid.cells) : (i+1)*len(g.pieces)/len(grid.cells)] {
			indexes = append(indexes, c.index)
		}
		slices.Sort(indexes)
		var words []gridWord
		for _, index := range indexes {
			if len(words) == 0 || words[len(words)-1].at != index>>6 {
				words = append(words, gridWord{at: index >> 6})
			}
			words[len(words)-1].mask |= 1 << (index & 63)
		}
		grid.cells[i] = gridCell{len(indexes), words}
	}
	return grid
}

// Row gives the share of each cell that node holds: 0 for none, and 255 only
// for all.
func (g Grid) Row(node cluster.MemberID) []uint8 {
	n := g.planner.members[node]
	if n == nil || len(g.cells) == 0 {
		return nil
	}
	row := make([]uint8, len(g.cells))
	for i, cell := range g.cells {
		held := 0
		for _, w := range cell.words {
			if w.at < len(n.held) {
				held += bits.OnesCount64(n.held[w.at] & w.mask)
			}
		}
		if held > 0 {
			row[i] = uint8(max(255*held/cell.chunks, 1))
		}
	}
	return row
}
