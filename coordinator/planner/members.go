package planner

import (
	"cmp"
	"slices"
	"time"

	"spate/internal/cluster"
)

const (
	// leaveGrace is how long an IDC waits for a node whose session broke
	// before it pays again for what only that node held.
	leaveGrace = 2 * time.Second
	// reportGrace is how long an IDC waits for a node's full report.
	reportGrace = 3 * time.Second
	// usualCapacity stands in for a capacity that is not known: 1 Gbit/s.
	usualCapacity = 125e6
)

// member is a coordinator or a node.
type member struct {
	// What the choice of a source reads for every node of an IDC comes first.
	ready   bool // connected, and its full report is in
	state   State
	cost    float64     // of one transfer, relative to a member of usual capacity
	penalty float64     // multiplies its cost as a source; see judge
	out     []*transfer // running, from it
	in      []*transfer // running, to it
	held    bitset

	id        cluster.MemberID
	site      *site // nil for a coordinator
	connected bool
	reported  bool // held is a full report, if perhaps of a session that is over
	awake     bool // it is in site.awake
	backlog   backlog
	urges     []urge
	dying     []*transfer        // to it, cancelled, and not yet reported ended
	unsettled map[Transfer]int64 // bytes counted for transfers whose end was never reported
	turn      turn
	grace     grace
	health
	pace
	intake verdict
	taken  [origins]Taken
}

// grace is an IDC's patience with one of its nodes that is not ready.
type grace struct {
	until    time.Time
	extended bool
	unknown  bool   // it may hold anything
	held     bitset // otherwise: what it held or was receiving
}

func (m *member) holds(c *piece) bool { return m.held.has(c.index) }

// receives reports whether the node may be given orders.
func (n *member) receives(now time.Time) bool {
	return n.ready && !n.state.Full && !n.rest.active(now)
}

// wake has the next Plan look at the node.
func (n *member) wake() {
	n.site.dirty = true
	if !n.awake {
		n.awake = true
		n.site.awake = append(n.site.awake, n)
	}
}

// offer tells the node that it may be able to fetch c.
func (n *member) offer(c *piece) {
	if n.ready && !n.holds(c) {
		n.backlog.offer(c)
		n.wake()
	}
}

// Expect names a member that has not connected yet. Its IDC takes nothing from
// outside until it is ready or 3 s have passed. A known member is left alone.
func (p *Planner) Expect(m Member, now time.Time) {
	p.advance(now)
	if p.members[m.ID] != nil {
		return
	}
	added := &member{id: m.ID, cost: 1, penalty: 1}
	p.members[m.ID] = added
	if m.IDC == "" {
		p.coordinators = withMember(p.coordinators, added)
		return
	}
	added.site = p.site(m.IDC)
	added.site.nodes = withMember(added.site.nodes, added)
	added.site.await(added, grace{until: p.now.Add(reportGrace), unknown: true})
}

// Join begins a member's session, and forgets what it held and was fetching.
// It gets no orders and is no source until Ready.
func (p *Planner) Join(m Member, now time.Time) {
	if old := p.members[m.ID]; old != nil && old.idc() != m.IDC {
		p.Forget(m.ID, now)
	}
	p.Expect(m, now)
	p.Leave(m.ID, now)
	joined := p.members[m.ID]
	p.dropHoldings(joined)
	p.pardon(joined)
	joined.connected, joined.state = true, State{}
	joined.cost = 1
	if m.Capacity > 0 {
		joined.cost = usualCapacity / float64(m.Capacity)
	}
	joined.judge(p.now)
	if joined.site == nil {
		return
	}
	// A thin node starts at the back of the rota, not with the next chunk.
	joined.turn.due = joined.site.turn.due + max(joined.cost-1, 0)
	// Only once, or a node that keeps reconnecting would hold its IDC up.
	if g := joined.grace; !g.extended && (g.unknown || g.held != nil) {
		g.until, g.extended = p.now.Add(reportGrace), true
		joined.site.await(joined, g)
	}
}

// Ready says that a member's full report is in.
func (p *Planner) Ready(id cluster.MemberID, now time.Time) {
	p.advance(now)
	m := p.members[id]
	if m == nil || !m.connected || m.ready {
		return
	}
	m.ready, m.reported, p.retry = true, true, true
	if m.site == nil {
		reconsider(p.sites...)
		return
	}
	m.site.absent, m.grace = without(m.site.absent, m), grace{}
	for i := range m.held.all() {
		m.site.addCopy(p.byIndex[i])
	}
	m.backlog = backlog{needs: map[*group]*need{}}
	for _, g := range p.groups { // needs are totally ordered, so map order leaves no trace
		m.want(g, 0)
	}
	reconsider(m.site)
	reconsider(m.site.feeds...)
}

// Leave ends a member's session. For 2 s, what only this node held or was
// bringing in is not fetched from outside again: it may be reconnecting.
func (p *Planner) Leave(id cluster.MemberID, now time.Time) {
	p.advance(now)
	m := p.members[id]
	if m == nil || !m.connected {
		return
	}
	wasReady := m.ready
	m.connected, m.ready, p.retry = false, false, true
	if m.site != nil && wasReady {
		held := slices.Clone(m.held)
		for _, t := range m.in {
			held.add(t.piece.index)
		}
		m.site.await(m, grace{until: p.now.Add(leaveGrace), held: held})
		for i := range m.held.all() {
			m.site.dropCopy(p.byIndex[i])
		}
	}
	p.cancelFrom(m, func(*transfer) bool { return true })
	for _, t := range slices.Concat(m.in, m.dying) {
		p.abandon(t)
	}
	p.dropUrges(m, func(urge) bool { return true })
}

// Forget removes a member that has left the cluster for good.
func (p *Planner) Forget(id cluster.MemberID, now time.Time) {
	m := p.members[id]
	if m == nil {
		return
	}
	p.Leave(id, now)
	p.cancelFrom(m, func(*transfer) bool { return true })
	p.dropHoldings(m)
	p.pardon(m)
	delete(p.members, id)
	p.coordinators, p.cancels = without(p.coordinators, m), without(p.cancels, m)
	if s := m.site; s != nil {
		s.nodes, s.absent = without(s.nodes, m), without(s.absent, m)
		reconsider(s)
	}
}

// shuns reports whether the node has no room for what d needs.
func (n *member) shuns(d *need) bool { return n.state.Tight && d.group.class == Old }

// SetState records a member's condition, until it joins again.
func (p *Planner) SetState(id cluster.MemberID, s State) {
	m := p.members[id]
	if m == nil || m.state == s {
		return
	}
	p.retry = p.retry || m.state.Full != s.Full || m.state.Tight != s.Tight
	m.state = s
	m.judge(p.now)
}

// SetLeader names the coordinator to fetch from when others are no better.
func (p *Planner) SetLeader(id cluster.MemberID) { p.leader = id }

func (p *Planner) dropHoldings(m *member) {
	for i := range m.held.all() {
		p.unpin(p.byIndex[i])
	}
	m.held, m.backlog, m.reported = nil, backlog{}, false
}

func (m *member) idc() cluster.IDC {
	if m.site == nil {
		return ""
	}
	return m.site.name
}

// everyMember yields the coordinators and then the nodes, in a fixed order.
func (p *Planner) everyMember(yield func(*member) bool) {
	for _, m := range p.coordinators {
		if !yield(m) {
			return
		}
	}
	for _, s := range p.sites {
		for _, n := range s.nodes {
			if !yield(n) {
				return
			}
		}
	}
}

func withMember(sorted []*member, m *member) []*member {
	i, _ := slices.BinarySearchFunc(sorted, m, func(a, b *member) int { return cmp.Compare(a.id, b.id) })
	return slices.Insert(sorted, i, m)
}
