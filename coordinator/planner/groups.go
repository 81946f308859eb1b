package planner

import (
	"slices"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// group is the chunks of one upload or version, in the order to fetch them.
type group struct {
	id     cluster.ContentID
	class  Class
	pieces []*piece
	bytes  int64
	inflow map[*site]Inflow
}

// SetGroup makes a group, or changes how much it is wanted.
func (p *Planner) SetGroup(id cluster.ContentID, c Class) {
	g := p.group(id)
	if g.class == c {
		return
	}
	g.class = c
	if len(g.pieces) == 0 {
		return
	}
	for _, s := range p.sites {
		s.backlog.reclass(g)
		s.dirty = true
		for _, n := range s.nodes {
			if n.backlog.reclass(g) {
				n.wake()
			}
		}
	}
}

// Add appends to a group the chunks that it does not have yet. A group that
// SetGroup has not named is Idle.
func (p *Planner) Add(id cluster.ContentID, chunks ...chunk.Ref) {
	g := p.group(id)
	from := len(g.pieces)
	for _, ref := range chunks {
		c := p.pin(ref.ID)
		if c.in(g) {
			p.unpin(c)
			continue
		}
		c.ref = ref
		c.places = append(c.places, place{g, len(g.pieces)})
		g.pieces = append(g.pieces, c)
		g.bytes += c.size()
	}
	for _, s := range p.sites {
		s.want(g, from)
		for _, n := range s.nodes {
			if n.reported {
				n.want(g, from)
			}
		}
	}
}

// RemoveGroup forgets a group. Transfers that are running are left to finish.
func (p *Planner) RemoveGroup(id cluster.ContentID) {
	g := p.groups[id]
	if g == nil {
		return
	}
	delete(p.groups, id)
	for _, s := range p.sites {
		s.backlog.drop(g)
		for _, n := range s.nodes {
			n.backlog.drop(g)
		}
	}
	for _, c := range g.pieces {
		c.places = slices.DeleteFunc(c.places, func(pl place) bool { return pl.group == g })
		if len(c.places) == 0 {
			p.forgetEntries(c)
		}
		p.unpin(c)
	}
}

func (p *Planner) group(id cluster.ContentID) *group {
	g := p.groups[id]
	if g == nil {
		g = &group{id: id, class: Idle}
		p.groups[id] = g
	}
	return g
}

// want puts what s lacks of g, from position from on, in its backlog.
func (s *site) want(g *group, from int) {
	if s.backlog.extend(g, from, s.holds, func(*piece) bool { return true }) {
		s.dirty = true
	}
}

// want puts what n lacks of g, from position from on, in its backlog.
func (n *member) want(g *group, from int) {
	if n.backlog.extend(g, from, n.holds, n.site.has) {
		n.wake()
	}
}
