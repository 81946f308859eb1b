package planner

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"spate/internal/chunk"
	"spate/internal/cluster"
	_ "spate/internal/seeded"
)

// model is a plain account of a small cluster, against which every order and
// every figure of the planner is checked. It feeds two planners alike, to see
// that they give the same orders.
type model struct {
	t        *rapid.T
	planners [2]*Planner
	now      time.Time
	members  []*modelMember
	refs     []chunk.Ref
	groups   map[cluster.ContentID]*modelGroup
	routes   []Route
	capped   []cluster.IDC
	running  []*modelTransfer
	urged    map[chunk.ID]bool
	failures bool // a source has failed, so a chunk may enter again
	entered  map[cluster.IDC]int64
}

type modelMember struct {
	Member
	connected, ready, full bool
	held                   map[chunk.ID]bool
}

type modelGroup struct {
	class  Class
	chunks map[chunk.Ref]bool
}

type modelTransfer struct {
	Transfer
	node, source *modelMember
	size, bytes  int64
	cancelled    bool
}

func (tr *modelTransfer) entry() bool { return tr.node.IDC != tr.source.IDC }

var modelIDCs = []cluster.IDC{"a", "b", "c"}

func newModel(t *rapid.T) *model {
	m := &model{t: t, planners: [2]*Planner{New(), New()}, now: epoch, urged: map[chunk.ID]bool{},
		groups: map[cluster.ContentID]*modelGroup{}, entered: map[cluster.IDC]int64{}}
	for i := range 24 {
		m.refs = append(m.refs, testRef(i, []int64{chunk.MaxSize, 1, mib}[i%3]))
	}
	for _, idc := range append([]cluster.IDC{""}, modelIDCs...) {
		for i := range rapid.IntRange(1, 3).Draw(t, "members") {
			member := &modelMember{Member: Member{ID: cluster.MemberID(fmt.Sprint(idc, "-", i)), IDC: idc}, held: map[chunk.ID]bool{}}
			if m.members = append(m.members, member); len(m.members) == 1 {
				m.haveAll(member)
			}
			m.join(member)
			m.ready(member)
		}
	}
	return m
}

func (m *model) tell(call func(*Planner)) {
	for _, p := range m.planners {
		call(p)
	}
}

func pick[T any](m *model, from []T) T {
	return from[rapid.IntRange(0, len(from)-1).Draw(m.t, "pick")]
}

func (m *model) haveAll(member *modelMember) {
	for _, ref := range m.refs {
		member.held[ref.ID] = true
		m.tell(func(p *Planner) { p.Have(member.ID, ref.ID) })
	}
}

func (m *model) drop(member *modelMember) {
	member.connected, member.ready = false, false
	m.running = slices.DeleteFunc(m.running, func(tr *modelTransfer) bool { return tr.node == member })
}

func (m *model) join(member *modelMember) {
	m.drop(member)
	member.connected, member.full = true, false
	m.tell(func(p *Planner) { p.Join(member.Member, m.now) })
	for _, ref := range m.refs {
		if member.held[ref.ID] {
			m.tell(func(p *Planner) { p.Have(member.ID, ref.ID) })
		}
	}
}

func (m *model) ready(member *modelMember) {
	member.ready = member.connected
	m.tell(func(p *Planner) { p.Ready(member.ID, m.now) })
}

func (m *model) setFull(member *modelMember, s State) {
	member.full = s.Full
	m.tell(func(p *Planner) { p.SetState(member.ID, s) })
}

func (m *model) move(tr *modelTransfer, bytes int64) {
	if tr.entry() {
		m.entered[tr.node.IDC] += bytes - tr.bytes
	}
	tr.bytes = bytes
	m.tell(func(p *Planner) { p.Moving(tr.Transfer, bytes, m.now) })
}

func (m *model) end(tr *modelTransfer, outcome Outcome) {
	if outcome == Done {
		m.move(tr, tr.size)
		tr.node.held[tr.Chunk] = true
	}
	m.running = without(m.running, tr)
	m.tell(func(p *Planner) { p.Ended(tr.Transfer, tr.bytes, outcome, m.now) })
}

// event makes one random thing happen.
func (m *model) event() {
	member, ref := pick(m, m.members), pick(m, m.refs)
	id := pick(m, []cluster.ContentID{1, 2, 3})
	switch kind := rapid.IntRange(0, 19).Draw(m.t, "event"); {
	case kind <= 2:
		m.grow(id)
	case kind == 3:
		delete(m.groups, id)
		m.tell(func(p *Planner) { p.RemoveGroup(id) })
	case kind == 4:
		m.drop(member)
		m.tell(func(p *Planner) { p.Leave(member.ID, m.now) })
	case kind == 5:
		m.join(member)
	case kind == 6:
		m.ready(member)
	case kind == 7 && member.connected:
		member.held[ref.ID] = true
		m.tell(func(p *Planner) { p.Have(member.ID, ref.ID) })
	case kind == 8 && member.connected:
		delete(member.held, ref.ID)
		m.tell(func(p *Planner) { p.Lost(member.ID, ref.ID) })
	case kind == 9:
		m.setFull(member, State{Full: rapid.Bool().Draw(m.t, "full"), Busy: rapid.Bool().Draw(m.t, "busy")})
	case kind == 10:
		m.urged[ref.ID] = true
		m.tell(func(p *Planner) { p.Urge(member.ID, ref.ID, m.now) })
	case kind == 11:
		m.changePolicy()
	case kind == 12:
		m.now = m.now.Add(pick(m, []time.Duration{ms, 100 * ms, 600 * ms, 4 * time.Second}))
		m.failures = m.failures || len(m.running) > 0 // they may have stalled
	case len(m.running) > 0:
		m.transferEvent(pick(m, m.running), kind)
	}
}

func (m *model) transferEvent(tr *modelTransfer, kind int) {
	switch {
	case kind == 13:
		outcome := pick(m, []Outcome{Failed, Cancelled, Refused})
		m.failures = m.failures || outcome == Failed
		m.end(tr, outcome)
	case kind <= 15:
		m.move(tr, (tr.bytes+tr.size)/2)
	case tr.source.held[tr.Chunk]:
		m.end(tr, Done)
	}
}

func (m *model) grow(id cluster.ContentID) {
	if m.groups[id] == nil {
		m.groups[id] = &modelGroup{chunks: map[chunk.Ref]bool{}}
	}
	g := m.groups[id]
	g.class = pick(m, []Class{Live, Live, Old, Idle})
	refs := rapid.SliceOfN(rapid.SampledFrom(m.refs), 0, 12).Draw(m.t, "chunks")
	for _, ref := range refs {
		g.chunks[ref] = true
	}
	m.tell(func(p *Planner) {
		p.SetGroup(id, g.class)
		p.Add(id, refs...)
	})
}

func (m *model) changePolicy() {
	m.routes, m.capped = nil, []cluster.IDC{pick(m, []cluster.IDC{"a", "none"})}
	for range rapid.IntRange(0, 5).Draw(m.t, "routes") {
		m.routes = append(m.routes, Route{pick(m, modelIDCs), pick(m, modelIDCs)})
	}
	m.tell(func(p *Planner) {
		p.SetRoutes(m.routes)
		p.SetCapped(m.capped)
	})
}

func (m *model) plan() {
	orders := m.planners[0].Plan(m.now)
	if twin := m.planners[1].Plan(m.now); !reflect.DeepEqual(orders, twin) {
		m.t.Fatalf("the same events gave %v and %v", orders, twin)
	}
	for _, o := range orders {
		i := slices.IndexFunc(m.running, func(tr *modelTransfer) bool { return tr.Transfer == o.Transfer })
		if o.Cancel {
			if i >= 0 {
				m.running[i].cancelled = true
			}
			continue
		}
		if i >= 0 {
			m.t.Fatalf("%+v is still running", o)
		}
		tr := &modelTransfer{Transfer: o.Transfer, node: m.member(o.Node), source: m.member(o.Source), size: int64(o.Ref.Size)}
		if broken := m.brokenRule(tr, o.Ref); broken != "" {
			m.t.Fatalf("%s from %s of %s: %s", o.Node, o.Source, o.Chunk.Short(), broken)
		}
		m.running = append(m.running, tr)
	}
	for _, tr := range slices.Clone(m.running) {
		if tr.cancelled {
			m.end(tr, Cancelled)
		}
	}
}

func (m *model) member(id cluster.MemberID) *modelMember {
	return m.members[slices.IndexFunc(m.members, func(x *modelMember) bool { return x.ID == id })]
}

func (m *model) count(match func(*modelTransfer) bool) (n int) {
	for _, tr := range m.running {
		if !tr.cancelled && match(tr) {
			n++
		}
	}
	return n
}

func (m *model) wanted(ref chunk.Ref) bool {
	for _, g := range m.groups {
		if g.chunks[ref] && g.class != Idle {
			return true
		}
	}
	return false
}

func (m *model) inIDC(idc cluster.IDC, c chunk.ID) bool {
	return slices.ContainsFunc(m.members, func(x *modelMember) bool { return x.IDC == idc && x.ready && x.held[c] })
}

// supplied reports whether a chain of running transfers leads from a holder to x.
func (m *model) supplied(x *modelMember, c chunk.ID, hops int) bool {
	return x.held[c] || hops > 0 && m.count(func(tr *modelTransfer) bool {
		return tr.node == x && tr.Chunk == c && m.supplied(tr.source, c, hops-1)
	}) > 0
}

func (m *model) brokenRule(tr *modelTransfer, ref chunk.Ref) string {
	n, idc := tr.node, tr.node.IDC
	entries := func(o *modelTransfer) bool { return o.entry() && o.node.IDC == idc }
	switch {
	case idc == "" || !n.ready || n.full || n.held[tr.Chunk]:
		return "the receiver cannot use it"
	case !m.wanted(ref) && !m.urged[tr.Chunk]:
		return "nobody wants it"
	case !tr.source.ready || !m.supplied(tr.source, tr.Chunk, len(m.members)):
		return "the source will not have it"
	case m.count(func(o *modelTransfer) bool { return o.node == n }) >= expressSlots:
		return "the receiver has too many transfers"
	case m.count(func(o *modelTransfer) bool { return o.node == n && o.Chunk == tr.Chunk }) > 0:
		return "it is on its way already"
	case !tr.entry():
		return ""
	case tr.source.IDC != "" && !slices.Contains(m.routes, Route{tr.source.IDC, idc}):
		return "there is no such route"
	case m.count(func(o *modelTransfer) bool { return entries(o) && o.Chunk == tr.Chunk }) > 0:
		return "it is entering already"
	case m.inIDC(idc, tr.Chunk) && !m.failures:
		return "it is in the IDC already"
	case slices.Contains(m.capped, idc) && m.count(func(o *modelTransfer) bool { return entries(o) && o.source != tr.source }) > 0:
		return "a capped IDC has two sources"
	}
	return ""
}

func (m *model) checkFigures() {
	p := m.planners[0]
	for id, g := range m.groups {
		sum := func(counts func(chunk.ID) bool) (bytes int64) {
			for ref := range g.chunks {
				if counts(ref.ID) {
					bytes += int64(ref.Size)
				}
			}
			return bytes
		}
		total := sum(func(chunk.ID) bool { return true })
		for _, idc := range p.Progress(id).IDCs {
			if want := sum(func(c chunk.ID) bool { return m.inIDC(idc.IDC, c) }); idc.Bytes != want || idc.Complete != (want == total) {
				m.t.Fatalf("group %d: %+v, want %d bytes of %d", id, idc, want, total)
			}
			for _, n := range idc.Nodes {
				x := m.member(n.ID)
				want := sum(func(c chunk.ID) bool { return x.held[c] })
				if x.ready && (n.Bytes != want || n.Complete != (want == total)) || n.Complete != (n.Wait == Nothing) {
					m.t.Fatalf("group %d: %+v, want %d bytes of %d", id, n, want, total)
				}
			}
		}
	}
}

// heal ends all faults and lets every transfer succeed, for as long as the
// planner is busy. One member may stay down or full for good.
func (m *model) heal() {
	broken := pick(m, m.members)
	for _, x := range m.members {
		if x == broken && x != m.members[0] {
			continue
		}
		if !x.connected {
			m.join(x)
		}
		m.ready(x)
		m.setFull(x, State{})
	}
	m.haveAll(m.members[0])
	for steps := 0; m.planners[0].Busy(); steps++ {
		if steps > 1000 {
			m.t.Fatal("the planner never comes to rest")
		}
		m.plan()
		for _, tr := range slices.Clone(m.running) {
			m.end(tr, Done)
		}
		m.now = m.now.Add(100 * ms)
	}
}

func (m *model) checkConverged() {
	for _, x := range m.members {
		for _, ref := range m.refs {
			if x.IDC != "" && x.ready && !x.full && m.wanted(ref) && !x.held[ref.ID] {
				m.t.Fatalf("%s never got chunk %v", x.ID, ref.ID[7])
			}
		}
	}
	for _, idc := range m.planners[0].Traffic().IDCs {
		if idc.Entered != m.entered[idc.IDC] {
			m.t.Fatalf("%s: %d bytes entered, but %d were counted", idc.IDC, m.entered[idc.IDC], idc.Entered)
		}
	}
}

func (m *model) checkNothingLeaks() {
	p := m.planners[0]
	for id := range m.groups {
		p.RemoveGroup(id)
	}
	for _, x := range m.members {
		p.Forget(x.ID, m.now)
	}
	if len(p.pieces) != 0 || p.transfers != 0 {
		m.t.Fatalf("%d chunks and %d transfers are left", len(p.pieces), p.transfers)
	}
}

func TestRandomEventsBreakNoRuleAndEndInFullCopies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		for range pick(m, []int{10, 40, 150, 400}) {
			m.event()
			if rapid.Bool().Draw(t, "plan") {
				m.plan()
				m.checkFigures()
			}
		}
		m.heal()
		m.checkFigures()
		m.checkConverged()
		m.checkNothingLeaks()
	})
}
