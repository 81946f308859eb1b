package planner

import (
	"slices"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// piece is all that the planner keeps about one chunk.
type piece struct {
	ref    chunk.Ref // only the ID, until a group names the chunk
	index  int       // in every set of chunks
	pins   int       // holders, groups, transfers and urges; the last one frees it
	places []place
}

// place is where a chunk lies in a group.
type place struct {
	group *group
	at    int
}

func (c *piece) size() int64 { return int64(c.ref.Size) }

// in searches the shorter list: a chunk can be in every one of very many small groups.
func (c *piece) in(g *group) bool {
	if len(g.pieces) < len(c.places) {
		return slices.Contains(g.pieces, c)
	}
	return slices.ContainsFunc(c.places, func(pl place) bool { return pl.group == g })
}

// pin finds or makes the piece for id, and keeps it until unpin.
func (p *Planner) pin(id chunk.ID) *piece {
	c := p.pieces[id]
	if c == nil {
		c = &piece{ref: chunk.Ref{ID: id}, index: len(p.byIndex)}
		if last := len(p.free) - 1; last >= 0 {
			c.index, p.free = p.free[last], p.free[:last]
		}
		p.byIndex = reaching(p.byIndex, c.index)
		p.pieces[id], p.byIndex[c.index] = c, c
	}
	c.pins++
	return c
}

func (p *Planner) unpin(c *piece) {
	if c.pins--; c.pins > 0 {
		return
	}
	p.forgetEntries(c)
	delete(p.pieces, c.ref.ID)
	p.byIndex[c.index] = nil
	p.free = append(p.free, c.index)
}

// Have records that a member holds chunks, whether or not any group has them.
func (p *Planner) Have(id cluster.MemberID, chunks ...chunk.ID) {
	m := p.members[id]
	if m == nil {
		return
	}
	for _, id := range chunks {
		c := p.pin(id)
		p.gain(m, c)
		p.unpin(c)
	}
}

func (p *Planner) gain(m *member, c *piece) {
	if !m.held.add(c.index) {
		return
	}
	c.pins++
	m.backlog.gain(c)
	for _, t := range m.out {
		if t.piece == c {
			t.upstream, t.adrift, t.moved = nil, false, p.now
		}
	}
	switch {
	case m.site != nil && m.ready:
		m.site.addCopy(c)
	case m.site != nil && m.arrival(c) == nil:
		m.site.entered.add(c.index) // in an earlier session
	case m.ready:
		for _, s := range p.sites {
			s.offer(c)
		}
	}
}

// Lost records that a member no longer holds chunks.
func (p *Planner) Lost(id cluster.MemberID, chunks ...chunk.ID) {
	m := p.members[id]
	if m == nil {
		return
	}
	for _, id := range chunks {
		c := p.pieces[id]
		if c == nil || !m.held.remove(c.index) {
			continue
		}
		m.backlog.lose(c)
		p.cancelFrom(m, func(t *transfer) bool { return t.piece == c })
		if m.site != nil && m.ready {
			m.site.dropCopy(c)
			m.offer(c)
		}
		p.unpin(c)
	}
}

// Holds reports whether a connected member has said that it holds c.
func (p *Planner) Holds(id cluster.MemberID, c chunk.ID) bool {
	m, piece := p.members[id], p.pieces[c]
	return m != nil && piece != nil && m.connected && m.holds(piece)
}

// Holders lists the ready members that hold c: coordinators, then nodes.
func (p *Planner) Holders(c chunk.ID) []cluster.MemberID {
	piece := p.pieces[c]
	if piece == nil {
		return nil
	}
	var ids []cluster.MemberID
	for m := range p.everyMember {
		if m.ready && m.holds(piece) {
			ids = append(ids, m.id)
		}
	}
	return ids
}
