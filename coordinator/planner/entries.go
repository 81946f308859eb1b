package planner

import "cmp"

// maxParks bounds how many chunks one Plan tries in vain for one receiver.
const maxParks = 1024

// turn is a node's place in the rota of its IDC's entry nodes. Each entry sets
// it back by its cost, so nodes take entries in proportion to their capacity.
type turn struct {
	due float64
	seq uint64 // of its last entry: among equals, the longest wait goes first
}

// planEntries brings chunks into the IDC until its link is full.
func (p *Planner) planEntries(s *site) {
	if s.unsure() {
		return
	}
	for parks := 0; s.backlog.pending(); {
		d, c := s.backlog.peek()
		if s.has(c) {
			s.backlog.pop(c)
			continue
		}
		if why := p.obstacle(s, c); why != Nothing {
			s.backlog.park(c, why)
			continue
		}
		if !s.hasRoom(c, d, p.now) {
			return
		}
		n, source, anyNode := p.entryNode(s, c, d)
		switch {
		case !anyNode:
			return
		case n != nil:
			if !n.hasSlot(entrySlots, &s.backlog, d) || !p.enter(n, source, c, d.group) {
				return
			}
		case parks == maxParks:
			p.cutShort = true
			return
		default:
			s.backlog.park(c, SourceResting)
			parks++
		}
	}
}

// obstacle says why the IDC should not look for a source of c yet.
func (p *Planner) obstacle(s *site, c *piece) Wait {
	switch {
	case s.awaits(c):
		return Neighbour
	case s.feederHas(c):
		return Nothing
	case s.expectsRouted(c):
		return Upstream
	case !p.centreHolds(c):
		return NoSource
	}
	return Nothing
}

// entryNode picks the node to bring c in for d, and its source. The node may
// have no free slot: to wait for a good one beats using a slow one. anyNode is
// false if no node could take c even with a source.
func (p *Planner) entryNode(s *site, c *piece, d *need) (best, source *member, anyNode bool) {
	bestFull := 0
	for _, n := range s.nodes {
		if !n.receives(p.now) || n.shuns(d) || n.arrival(c) != nil {
			continue
		}
		anyNode = true
		full := 0
		if !n.hasSlot(entrySlots, &s.backlog, d) {
			full = 1
		}
		if best != nil && cmp.Or(cmp.Compare(n.penalty, best.penalty), cmp.Compare(full, bestFull),
			cmp.Compare(max(n.turn.due, s.turn.due), max(best.turn.due, s.turn.due)),
			cmp.Compare(n.turn.seq, best.turn.seq)) >= 0 {
			continue
		}
		if from := p.outsideSource(n, c, nil); from != nil {
			best, source, bestFull = n, from, full
		}
	}
	return best, source, anyNode
}

// enter has n bring c in, unless the IDC's cap makes it wait.
func (p *Planner) enter(n, source *member, c *piece, g *group) bool {
	if source = p.underCap(n, c, source); source == nil {
		return false
	}
	s := n.site
	due := max(n.turn.due, s.turn.due)
	// A node that was away gets its share from now on, not all that it missed.
	s.turn = turn{due, s.turn.seq + 1}
	n.turn = turn{due + n.cost, s.turn.seq}
	p.order(n, source, c, g)
	return true
}
