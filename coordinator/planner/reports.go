package planner

import "time"

const (
	// reportsLate is a gap between reports that is longer than their interval.
	reportsLate = 300 * time.Millisecond
	// maxUnsettled bounds what is remembered of a node's abandoned transfers.
	maxUnsettled = 64
)

// Moving records how many wire bytes a transfer has brought so far. A transfer
// that the planner did not order is adopted.
func (p *Planner) Moving(t Transfer, wireBytes int64, now time.Time) {
	p.advance(now)
	if known := p.lookUp(t, wireBytes); known != nil {
		p.hear(known, wireBytes)
	}
}

// Ended records the end of a transfer, whoever ordered it. Done implies Have.
func (p *Planner) Ended(t Transfer, wireBytes int64, outcome Outcome, now time.Time) {
	p.advance(now)
	known := p.lookUp(t, wireBytes)
	if known == nil {
		if outcome == Done {
			p.Have(t.Node, t.Chunk)
		}
		return
	}
	p.hear(known, wireBytes)
	switch {
	case outcome == Done:
		p.succeed(known)
	case known.phase != running: // we gave up on it first, so nobody is to blame
	case outcome == Failed:
		p.blameSource(known, 1)
	case outcome == Refused, wireBytes == 0 && !known.node.holds(known.piece):
		// Ordering again at once what a node cancels unasked would never end.
		p.blameReceiver(known)
	}
	p.settle(known, outcome == Done)
	if outcome == Done {
		p.gain(known.node, known.piece)
	}
	p.finish(known)
}

// lookUp finds or adopts a transfer. It returns nil unless the receiver is a
// connected node and the source is known.
func (p *Planner) lookUp(t Transfer, wireBytes int64) *transfer {
	n := p.members[t.Node]
	if n == nil || n.site == nil || !n.connected {
		return nil
	}
	for _, list := range [][]*transfer{n.in, n.dying} {
		for _, known := range list {
			if known.piece.ref.ID == t.Chunk && known.source.id == t.Source {
				return known
			}
		}
	}
	source := p.members[t.Source]
	if source == nil || source == n {
		return nil
	}
	c := p.pin(t.Chunk)
	adopted := p.begin(n, source, c)
	p.unpin(c)
	adopted.acknowledged = true
	if counted := n.unsettled[t]; counted <= wireBytes {
		// It went on after we wrote it off. Count none of its bytes twice.
		adopted.bytes, adopted.sampled = counted, counted
		adopted.charge(Inflow{Repeated: -counted})
	}
	delete(n.unsettled, t)
	return adopted
}

func (p *Planner) hear(t *transfer, wireBytes int64) {
	s := t.node.site
	if !t.acknowledged && t.origin != local {
		s.noteLag(p.now.Sub(t.started))
	}
	if t.acknowledged && p.now.Sub(t.heard) > reportsLate {
		// The node was held up, which does not count against its source.
		t.moved = t.moved.Add(min(p.now.Sub(t.heard)-reportsLate, p.now.Sub(t.moved)))
	}
	t.acknowledged, t.heard = true, p.now
	fresh := wireBytes - t.bytes
	if fresh <= 0 {
		return
	}
	t.bytes, t.moved = wireBytes, p.now
	t.node.received.bytes += fresh
	t.source.sent.bytes += fresh
	if t.origin == routed {
		t.source.site.sent.bytes += fresh
	}
	t.node.taken[t.origin].Bytes += fresh
	t.charge(Inflow{Entered: fresh})
	if t.origin != local {
		s.received.bytes += fresh
		s.dirty = true
	}
}

// settle decides whether the bytes of a transfer that ended were a repeat.
func (p *Planner) settle(t *transfer, done bool) {
	if t.bytes == 0 {
		return
	}
	first := false
	if done {
		t.node.taken[t.origin].Chunks++
		if s := t.node.site; t.origin != local {
			first = s.entered.add(t.piece.index)
			s.noteShrink(t)
		}
	}
	if !first {
		t.charge(Inflow{Repeated: t.bytes})
	}
}

// abandon writes off a transfer whose end may never be reported.
func (p *Planner) abandon(t *transfer) {
	if n := t.node; t.bytes > 0 {
		if n.unsettled == nil || len(n.unsettled) == maxUnsettled {
			n.unsettled = map[Transfer]int64{}
		}
		n.unsettled[t.public()] = t.bytes
	}
	p.settle(t, false)
	p.finish(t)
}

// charge adds an entry's bytes to the bills of its IDC and its chunk's groups.
func (t *transfer) charge(more Inflow) {
	if t.origin == local || more == (Inflow{}) {
		return
	}
	s := t.node.site
	s.inflow = s.inflow.plus(more)
	for _, pl := range t.piece.places {
		g := pl.group
		if g.inflow == nil {
			g.inflow = map[*site]Inflow{}
		}
		g.inflow[s] = g.inflow[s].plus(more)
	}
}

// plus keeps Repeated from going negative in a group that is younger than the
// charge being taken back.
func (a Inflow) plus(b Inflow) Inflow {
	return Inflow{Entered: a.Entered + b.Entered, Repeated: min(max(a.Repeated+b.Repeated, 0), a.Entered+b.Entered)}
}

// forgetEntries makes the next entry of c into each IDC a first one.
func (p *Planner) forgetEntries(c *piece) {
	for _, s := range p.sites {
		s.entered.remove(c.index)
	}
}
