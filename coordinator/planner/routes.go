package planner

import "slices"

// wiring is an IDC's place among the routes.
type wiring struct {
	feeders []*site // IDCs that it may fetch from
	feeds   []*site // IDCs that may fetch from it
	working bool    // it can be relied on to bring chunks in
	above   []*site // working IDCs from which chunks come down to it, in any number of hops
	tier    bool    // one of those is never fed by it, and so always goes first
}

// SetRoutes replaces all routes. Transfers over a route that closed are cancelled.
func (p *Planner) SetRoutes(routes []Route) {
	if slices.Equal(routes, p.routes) {
		return
	}
	p.routes, p.rewire = slices.Clone(routes), true
	for _, s := range p.sites {
		for _, t := range slices.Clone(s.entries) {
			if t.origin == routed && !slices.Contains(routes, Route{t.source.idc(), s.name}) {
				p.cancel(t)
			}
		}
	}
}

// followRoutes brings every IDC's wiring up to date.
func (p *Planner) followRoutes() {
	for _, s := range p.sites {
		if len(s.feeds) > 0 && s.dirty && s.working != s.works() {
			p.rewire = true
		}
	}
	if !p.rewire {
		return
	}
	p.rewire = false
	for _, s := range p.sites {
		s.wiring = wiring{working: s.works()}
	}
	for _, r := range p.routes {
		from, fromKnown := p.findSite(r.From)
		to, toKnown := p.findSite(r.To)
		if fromKnown && toKnown && from != to {
			p.sites[from].feeds = append(p.sites[from].feeds, p.sites[to])
			p.sites[to].feeders = append(p.sites[to].feeders, p.sites[from])
		}
	}
	for _, s := range p.sites {
		s.above = s.workingAbove()
	}
	for _, s := range p.sites {
		s.tier = slices.ContainsFunc(s.above, func(a *site) bool { return !slices.Contains(a.above, s) })
	}
	reconsider(p.sites...)
}

// works reports whether the IDC has, or will soon have, a node that takes
// chunks, and its entries do not keep failing.
func (s *site) works() bool {
	return s.failures < keepsFailing && (len(s.absent) > 0 ||
		slices.ContainsFunc(s.nodes, func(n *member) bool { return n.ready && !n.state.Full }))
}

func (s *site) workingAbove() []*site {
	found := []*site{s}
	seen := map[*site]bool{s: true}
	for i := 0; i < len(found); i++ {
		for _, f := range found[i].feeders {
			if f.working && !seen[f] {
				found, seen[f] = append(found, f), true
			}
		}
	}
	return found[1:]
}

// expectsRouted reports whether c will reach one of the IDC's feeders without
// it doing anything, so that asking the centre would waste the centre's link.
// In a cycle of routes, whichever IDC comes to a chunk first asks the centre.
func (s *site) expectsRouted(c *piece) bool {
	return s.tier || slices.ContainsFunc(s.above, func(a *site) bool { return a.has(c) })
}

// feederHas reports whether c is in an IDC that s may fetch from, or on its way.
func (s *site) feederHas(c *piece) bool {
	return slices.ContainsFunc(s.feeders, func(f *site) bool { return f.has(c) })
}
