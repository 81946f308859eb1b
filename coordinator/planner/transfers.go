package planner

import (
	"slices"
	"time"
)

// origin is where a transfer's source is, seen from its receiver.
type origin uint8

const (
	centre origin = iota
	local
	routed
	origins
)

// phase is where a transfer is in its life.
type phase uint8

const (
	running   phase = iota
	cancelled       // it counts for nothing, but its end has not been reported
	over
)

// transfer is one chunk on its way to one node.
type transfer struct {
	piece        *piece
	node, source *member
	group        *group // the one it was ordered for; nil if urged or adopted
	origin       origin
	phase        phase

	upstream *transfer // what is bringing the chunk to source, until source holds it
	depth    int       // how many transfers were upstream when it began
	adrift   bool      // adopted, with no known way for source to get the chunk

	started      time.Time
	acknowledged bool
	heard        time.Time // of its last report
	moved        time.Time // when bytes last grew
	told         time.Time // when its cancel order went out
	bytes        int64     // on the wire so far
	sampled      int64     // bytes at the last sample of speeds
	rate         float64   // bytes per second over that sample
}

func (t *transfer) public() Transfer {
	return Transfer{Node: t.node.id, Source: t.source.id, Chunk: t.piece.ref.ID}
}

func carrying(list []*transfer, c *piece) *transfer {
	for _, t := range list {
		if t.piece == c {
			return t
		}
	}
	return nil
}

// arrival returns a running transfer of c to the node, if there is one.
func (n *member) arrival(c *piece) *transfer { return carrying(n.in, c) }

func (n *member) fetchesFrom(source *member) bool {
	return slices.ContainsFunc(n.in, func(t *transfer) bool { return t.source == source })
}

// hangsOn reports whether t is other, or would fail with it.
func (t *transfer) hangsOn(other *transfer) bool {
	for ; t != nil; t = t.upstream {
		if t == other {
			return true
		}
	}
	return false
}

// order has n fetch c from source, on behalf of g.
func (p *Planner) order(n, source *member, c *piece, g *group) {
	t := p.begin(n, source, c)
	t.group = g
	delete(n.unsettled, t.public())
	p.orders = append(p.orders, Order{Transfer: t.public(), Ref: c.ref})
}

// begin records a transfer. It hangs only on one that is already recorded, so
// transfers never form a cycle.
func (p *Planner) begin(n, source *member, c *piece) *transfer {
	t := &transfer{piece: c, node: n, source: source, started: p.now, heard: p.now, moved: p.now}
	if !source.holds(c) {
		t.upstream = source.arrival(c)
		t.adrift = t.upstream == nil || t.upstream.adrift
		if t.upstream != nil {
			t.depth = t.upstream.depth + 1
		}
	}
	switch source.site {
	case nil:
		t.origin = centre
	case n.site:
		t.origin = local
	default:
		t.origin = routed
		source.site.exports++
	}
	c.pins++
	p.transfers++
	n.in, source.out = append(n.in, t), append(source.out, t)
	if t.origin != local {
		n.site.entries = append(n.site.entries, t)
		n.site.announce(c)
	}
	return t
}

// stop takes a running transfer out of all planning, with those that hang on
// it, and has its chunk planned again if it is still lacking.
func (p *Planner) stop(t *transfer) {
	n, s := t.node, t.node.site
	n.in, t.source.out = without(n.in, t), without(t.source.out, t)
	t.phase, t.upstream = cancelled, nil
	if t.origin == routed {
		t.source.site.exports--
	}
	if t.origin != local {
		s.entries = without(s.entries, t)
		s.offer(t.piece)
	}
	p.retry = p.retry || t.source.troubles[n] != nil // it was the probe
	n.wake()
	if !n.holds(t.piece) {
		n.offer(t.piece)
		p.cancelFrom(n, func(d *transfer) bool { return d.upstream == t })
	}
}

// cancel stops a transfer, and has the next Plan tell its node.
func (p *Planner) cancel(t *transfer) {
	if t.phase != running {
		return
	}
	p.stop(t)
	t.node.dying = append(t.node.dying, t)
	p.oweCancel(t.node)
}

func (p *Planner) cancelFrom(source *member, doomed func(*transfer) bool) {
	for _, t := range slices.Clone(source.out) {
		if doomed(t) {
			p.cancel(t)
		}
	}
}

func (p *Planner) oweCancel(n *member) {
	if !slices.Contains(p.cancels, n) {
		p.cancels = append(p.cancels, n)
	}
}

func (p *Planner) orderCancels() {
	for _, n := range p.cancels {
		for _, t := range n.dying {
			if t.told.IsZero() {
				t.told = p.now
				p.orders = append(p.orders, Order{Transfer: t.public(), Ref: t.piece.ref, Cancel: true})
			}
		}
	}
	p.cancels = nil
}

// finish forgets a transfer.
func (p *Planner) finish(t *transfer) {
	if t.phase == running {
		p.stop(t)
	} else {
		t.node.dying = without(t.node.dying, t)
		p.retry = true // the same order may be given again
	}
	t.phase = over
	p.transfers--
	p.unpin(t.piece)
}
