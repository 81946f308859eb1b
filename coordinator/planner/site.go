package planner

import (
	"cmp"
	"slices"
	"time"

	"spate/internal/cluster"
)

// site is one IDC.
type site struct {
	name   cluster.IDC
	nodes  []*member // sorted by ID
	absent []*member // nodes in their grace
	awake  []*member // nodes for the next Plan to look at
	urging []*member // nodes with urges
	dirty  bool      // the next Plan must look at the IDC
	review bool      // and at all that it has parked

	copies  []uint16    // by chunk: how many ready nodes hold it
	backlog backlog     // the chunks with no copy
	entries []*transfer // running, from outside
	turn    turn        // of the latest entry node
	capped  bool
	link
	wiring

	entered bitset // chunks that have been paid for
	inflow  Inflow
}

// site finds or makes the IDC of that name.
func (p *Planner) site(name cluster.IDC) *site {
	i, found := p.findSite(name)
	if found {
		return p.sites[i]
	}
	s := &site{name: name, capped: slices.Contains(p.capped, name), link: link{shrink: 1}}
	s.backlog.needs = map[*group]*need{}
	for _, g := range p.groups {
		s.want(g, 0)
	}
	p.sites = slices.Insert(p.sites, i, s)
	p.rewire = p.rewire || len(p.routes) > 0
	return s
}

func (p *Planner) findSite(name cluster.IDC) (int, bool) {
	return slices.BinarySearchFunc(p.sites, name, func(s *site, name cluster.IDC) int { return cmp.Compare(s.name, name) })
}

// SetCapped names all the IDCs whose inflow is capped. Senders enforce a cap,
// so each of these is fed by one member at a time.
func (p *Planner) SetCapped(idcs []cluster.IDC) {
	p.capped = slices.Clone(idcs)
	for _, s := range p.sites {
		s.capped, s.dirty = slices.Contains(idcs, s.name), true
	}
}

// holds reports whether a ready node holds c.
func (s *site) holds(c *piece) bool { return c.index < len(s.copies) && s.copies[c.index] > 0 }

func (s *site) entering(c *piece) bool { return carrying(s.entries, c) != nil }

// has reports whether c is in the IDC or on its way in.
func (s *site) has(c *piece) bool { return s.holds(c) || s.entering(c) }

func (s *site) addCopy(c *piece) {
	s.copies = reaching(s.copies, c.index)
	if s.copies[c.index]++; s.copies[c.index] == 1 {
		s.backlog.gain(c)
		s.announce(c)
	}
}

func (s *site) dropCopy(c *piece) {
	if s.copies[c.index]--; s.copies[c.index] == 0 {
		s.backlog.lose(c)
		s.offer(c)
	}
}

// offer tells the IDC that it may be able to bring c in.
func (s *site) offer(c *piece) {
	if !s.holds(c) {
		s.backlog.offer(c)
		s.dirty = true
	}
}

// announce tells all who may fetch from the IDC that it has c.
func (s *site) announce(c *piece) {
	for _, n := range s.nodes {
		if n.arrival(c) == nil {
			n.offer(c)
		}
	}
	for _, fed := range s.feeds {
		fed.offer(c)
	}
}

// reconsider has the next Plan look again at all that these IDCs have parked.
func reconsider(sites ...*site) {
	for _, s := range sites {
		s.review, s.dirty = true, true
	}
}

// await starts or changes a node's grace.
func (s *site) await(n *member, g grace) {
	n.grace = g
	s.absent = append(without(s.absent, n), n)
}

func (s *site) endGraces(now time.Time) {
	before := len(s.absent)
	s.absent = slices.DeleteFunc(s.absent, func(n *member) bool { return !n.grace.until.After(now) })
	if len(s.absent) < before {
		reconsider(s)
	}
}

// unsure reports whether the IDC awaits a node that may hold anything.
func (s *site) unsure() bool {
	return slices.ContainsFunc(s.absent, func(n *member) bool { return n.grace.unknown })
}

// awaits reports whether the IDC awaits a node that may hold c.
func (s *site) awaits(c *piece) bool {
	return slices.ContainsFunc(s.absent, func(n *member) bool {
		return n.grace.unknown || n.grace.held.has(c.index) || n.holds(c)
	})
}
