package planner

import (
	"math"
	"slices"
	"time"
)

// depthCost is what one more link in a chain costs, in transfers at the source.
// Chains spread the sending, but each link adds delay and a way to fail, so in
// a small IDC the entry node serves all its neighbours itself.
func (s *site) depthCost() float64 { return 12 / float64(len(s.nodes)) }

// choice is the cheapest source seen so far.
type choice struct {
	source *member
	cost   float64
}

var noChoice = choice{cost: math.Inf(1)}

// load is the cost of one more transfer from m. A fast source finishes sooner
// and so is chosen more often: no estimate of its speed is needed.
func (m *member) load() float64 { return float64(len(m.out)+1) * m.cost * m.penalty }

// cheapest improves on best with a source of c for n among members, each of
// which costs extra. A node that is still receiving c will do, unless it hangs
// on avoid.
func (p *Planner) cheapest(best choice, members []*member, extra float64, n *member, c *piece, avoid *transfer) choice {
	for _, m := range members {
		cost := m.load() + extra
		if cost >= best.cost || !m.ready || m == n {
			continue
		}
		if !m.holds(c) {
			t := m.arrival(c)
			if t == nil || t.adrift || avoid != nil && t.hangsOn(avoid) {
				continue
			}
			cost += m.site.depthCost() * float64(t.depth+1) * m.cost
		}
		if m.site != nil && n.fetchesFrom(m) {
			cost += m.cost // with several sources, a slow one stands out
		}
		if cost < best.cost && n.mayAsk(m, c, p.now) {
			best = choice{m, cost}
		}
	}
	return best
}

// localSource returns the neighbour that n should fetch c from, or nil.
func (p *Planner) localSource(n *member, c *piece, avoid *transfer) *member {
	return p.cheapest(noChoice, n.site.nodes, 0, n, c, avoid).source
}

// outsideSource returns the member outside its IDC that n should fetch c from,
// or nil. A route is preferred to the centre, whose link all IDCs share.
func (p *Planner) outsideSource(n *member, c *piece, avoid *transfer) *member {
	overRoute := noChoice
	for _, f := range n.site.feeders {
		if f.has(c) {
			overRoute = p.cheapest(overRoute, f.nodes, f.exportCost(p.now), n, c, avoid)
		}
	}
	if p.good(overRoute.source, n) {
		return overRoute.source
	}
	central := noChoice
	if leader := p.members[p.leader]; leader != nil && leader.site == nil {
		central = p.cheapest(central, []*member{leader}, 0, n, c, nil)
	}
	central = p.cheapest(central, p.coordinators, 0, n, c, nil)
	if central.cost < overRoute.cost {
		return central.source
	}
	return overRoute.source
}

// exportCost is the load on the link that all of an IDC's exports share.
func (s *site) exportCost(now time.Time) float64 {
	cost := 2 * float64(s.exports)
	if s.output.slow(now) {
		cost += slowPenalty
	}
	return cost
}

// good reports whether there is a source, and nothing speaks against it for n.
func (p *Planner) good(source, n *member) bool {
	if source == nil || source.poor() {
		return false
	}
	return source.site == nil || source.site == n.site || !source.site.output.slow(p.now)
}

// underCap returns the source to use instead of chosen, so that a capped IDC
// has one at a time. It is nil if the running entries must end first.
func (p *Planner) underCap(n *member, c *piece, chosen *member) *member {
	s := n.site
	if !s.capped || len(s.entries) == 0 {
		return chosen
	}
	current := s.entries[0].source
	for _, t := range s.entries {
		if t.source != current {
			return nil
		}
	}
	if current.poor() && !chosen.poor() || !n.allowed(current) {
		return nil
	}
	return p.cheapest(noChoice, []*member{current}, 0, n, c, nil).source
}

// allowed reports whether the rules let n fetch from a source outside its IDC.
func (n *member) allowed(source *member) bool {
	return source.site == nil || slices.Contains(n.site.feeders, source.site)
}

func (p *Planner) centreHolds(c *piece) bool {
	return slices.ContainsFunc(p.coordinators, func(m *member) bool { return m.ready && m.holds(c) })
}
