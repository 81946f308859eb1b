package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"spate/internal/cluster"
)

func naiveRow(s *script, chunks []int, node cluster.MemberID, cells int) (row []uint8) {
	cells = min(cells, len(chunks))
	for i := range cells {
		cell, held := chunks[i*len(chunks)/cells:(i+1)*len(chunks)/cells], 0
		for _, c := range cell {
			if s.Holds(node, chunkID(c)) {
				held++
			}
		}
		row = append(row, uint8(max(255*held/len(cell), min(held, 1))))
	}
	return row
}

func TestGridAgreesWithAskingAboutEachChunk(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		s, n := newScript(t), 1+random.IntN(1000)
		s.connect("a1", random.Perm(n)[:random.IntN(n+1)]...)
		chunks, cells := random.Perm(n), 1+random.IntN(100)
		s.publish(1, Live, chunks...)
		if got, want := s.Grid(1, cells).Row("a1"), naiveRow(s, chunks, "a1", cells); !slices.Equal(got, want) {
			t.Fatalf("%d chunks in %d cells are %v, want %v", n, cells, got, want)
		}
	}
}

// BenchmarkGrid is one look of the console at 1 TiB on 1,000 nodes, for which
// the planner stands still.
func BenchmarkGrid(b *testing.B) {
	const chunks = 1 << 17
	var nodes []cluster.MemberID
	for i := range 1000 {
		nodes = append(nodes, cluster.MemberID(fmt.Sprintf("%c%d", 'a'+i%20, i)))
	}
	s := newScript(b, nodes...)
	for c := range chunks {
		s.publish(1, Live, c)
	}
	for _, node := range nodes {
		s.Have(node, chunkID(chunks-1))
	}
	for b.Loop() {
		grid := s.Grid(1, 128)
		for _, node := range nodes {
			grid.Row(node)
		}
	}
}
