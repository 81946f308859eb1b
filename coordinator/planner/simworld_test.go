package planner

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

const (
	mib  = 1 << 20
	mbit = 1e6 / 8 * 1448 / 1514 // of payload, after headers
	ms   = time.Millisecond
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// layout describes a simulated cluster.
type layout struct {
	coordinators, idcs, nodes     int
	hostRate, idcRate, centreRate float64
	rtt                           time.Duration
	streamRate                    float64 // the most that one stream gets between sites; 0 for no limit
	shrink                        float64 // wire bytes per raw byte
	step                          time.Duration
	seed                          uint64
}

// lab is the benchmark's network.
func lab() layout {
	return layout{coordinators: 1, idcs: 3, nodes: 4, shrink: 1, step: 2 * ms, seed: 1,
		hostRate: 1000 * mbit, idcRate: 100 * mbit, centreRate: 1000 * mbit}
}

// world runs a real planner against simulated hosts and wires. Each hop of a
// chunk, each order and each report takes at least one step.
type world struct {
	layout
	tb       testing.TB
	p        *Planner
	rand     *rand.Rand
	now      time.Duration
	planned  time.Duration // when Plan last ran
	planning time.Duration // real time spent in the planner

	centre  *simSite
	idcs    []*simSite
	all     []*host // nodes only
	hosts   map[cluster.MemberID]*host
	chunks  map[chunk.ID]*simChunk
	wires   []*wire
	flows   []*flow
	scratch []*flow
	actions map[int64][]func() // by step
	reports map[int64][]func() // by step: calls to the planner
}

func newWorld(tb testing.TB, l layout) *world {
	w := &world{layout: l, tb: tb, p: New(), rand: rand.New(rand.NewPCG(l.seed, 0)),
		hosts: map[cluster.MemberID]*host{}, chunks: map[chunk.ID]*simChunk{},
		actions: map[int64][]func(){}, reports: map[int64][]func(){}}
	w.centre = w.addSite("", l.coordinators, l.centreRate, l.centreRate)
	for i := range l.idcs {
		s := w.addSite(cluster.IDC(fmt.Sprint("idc", i)), l.nodes, l.idcRate, l.hostRate)
		w.idcs, w.all = append(w.idcs, s), append(w.all, s.hosts...)
	}
	w.p.SetLeader(w.centre.hosts[0].id)
	return w
}

func (w *world) addSite(name cluster.IDC, hosts int, rate, hostRate float64) *simSite {
	s := &simSite{name: name, in: w.newWire(rate), out: w.newWire(rate), rtt: w.rtt}
	for i := range hosts {
		h := &host{id: cluster.MemberID(fmt.Sprintf("%s-%03d", name, i)), site: s, in: w.newWire(hostRate), out: w.newWire(hostRate)}
		s.hosts, w.hosts[h.id] = append(s.hosts, h), h
		w.p.Join(Member{ID: h.id, IDC: name}, w.time())
		w.p.Ready(h.id, w.time())
	}
	return s
}

func (w *world) time() time.Time { return epoch.Add(w.now) }

func (w *world) stepOf(t time.Duration) int64 { return int64(max(t, w.now+w.step) / w.step) }

func (w *world) at(t time.Duration, action func()) {
	w.actions[w.stepOf(t)] = append(w.actions[w.stepOf(t)], action)
}

func (w *world) delay(h *host) time.Duration {
	return h.site.rtt/2 + time.Duration(w.rand.Int64N(int64(4*ms)))
}

// report makes a call to the planner, once it has come from h.
func (w *world) report(h *host, call func()) {
	h.lastReport = max(h.lastReport, max(w.now, h.frozenUntil)+w.delay(h))
	w.reports[w.stepOf(h.lastReport)] = append(w.reports[w.stepOf(h.lastReport)], call)
}

func testRef(i int, size int64) chunk.Ref {
	ref := chunk.Ref{Size: uint32(size)}
	binary.BigEndian.PutUint64(ref.ID[:], uint64(i))
	return ref
}

// put uploads size bytes from now on, at rate.
func (w *world) put(id cluster.ContentID, size int64, rate float64) {
	w.p.SetGroup(id, Live)
	for done := int64(0); done < size; {
		c := &simChunk{testRef(len(w.chunks), min(size-done, chunk.MaxSize)), len(w.chunks)}
		w.chunks[c.ref.ID] = c
		done += int64(c.ref.Size)
		landed := w.now + time.Duration(float64(done)/rate*1e9)
		for i, h := range w.centre.hosts {
			w.at(landed+time.Duration(i)*50*ms, func() {
				h.held.add(c.index)
				w.p.Add(id, c.ref)
				w.p.Have(h.id, c.ref.ID)
				w.reports[int64(w.now/w.step)] = append(w.reports[int64(w.now/w.step)], func() {})
			})
		}
	}
}

// runUntil steps the world until done.
func (w *world) runUntil(done func() bool) {
	w.tb.Helper()
	for ; !done(); w.now += w.step {
		if w.now > 10*time.Minute {
			w.tb.Fatalf("stuck: %+v", w.p.Progress(1))
		}
		step := int64(w.now / w.step)
		for _, action := range w.actions[step] {
			action()
		}
		w.carry()
		w.flows = slices.DeleteFunc(w.flows, w.follow)
		for _, o := range w.plan(w.reports[step]) {
			h := w.hosts[o.Node]
			h.lastOrder = max(h.lastOrder, max(w.now, h.frozenUntil)+w.delay(h))
			w.at(h.lastOrder, func() { w.obey(h, o) })
		}
		delete(w.actions, step)
		delete(w.reports, step)
	}
}

func (w *world) plan(reports []func()) []Order {
	defer func(began time.Time) { w.planning += time.Since(began) }(time.Now())
	for _, call := range reports {
		call()
	}
	if len(reports) == 0 && (w.now-w.planned < 100*ms || !w.p.Busy()) {
		return nil
	}
	w.planned = w.now
	return w.p.Plan(w.time())
}

func (w *world) obey(h *host, o Order) {
	if h.dead {
		return
	}
	if o.Cancel {
		if i := slices.IndexFunc(h.flows, func(f *flow) bool { return f.Transfer == o.Transfer }); i >= 0 {
			w.end(h.flows[i], Cancelled)
		}
		return
	}
	c, from := w.chunks[o.Chunk], w.hosts[o.Source]
	f := &flow{Transfer: o.Transfer, to: h, from: from, chunk: c, began: w.now, reportAt: w.now,
		size: float64(int64(float64(c.ref.Size) * w.shrink)), wires: []*wire{from.out, h.in}}
	if from.site != h.site {
		f.wires = append(f.wires, from.site.out, h.site.in)
	}
	h.flows, w.flows = append(h.flows, f), append(w.flows, f)
	if len(h.flows) > expressSlots {
		w.tb.Fatalf("%s runs %d transfers", h.id, len(h.flows))
	}
	if h.held.has(c.index) {
		w.end(f, Done)
	}
}

// follow does a node's work for one of its flows, and reports whether it ended.
func (w *world) follow(f *flow) bool {
	if f.ended || w.now < f.to.frozenUntil {
		return f.ended
	}
	if w.now >= f.reportAt {
		f.reportAt = w.now + 200*ms
		got := int64(f.got + 0.5)
		w.report(f.to, func() { w.p.Moving(f.Transfer, got, w.time()) })
	}
	switch {
	case f.storedAt > 0:
		if w.now >= f.storedAt {
			w.end(f, Done)
		}
	case f.got > f.size-0.5:
		f.storedAt = w.now + time.Duration(f.chunk.ref.Size) // checking and syncing: 1 ns a byte
	case f.from.dead:
		w.end(f, Failed)
	case f.from.held.has(f.chunk.index):
	case f.upstream != nil:
		if f.upstream.ended {
			w.end(f, Failed)
		}
	default:
		if i := slices.IndexFunc(f.from.flows, func(up *flow) bool { return up.chunk == f.chunk }); i >= 0 {
			f.upstream = f.from.flows[i]
		} else if w.now > max(f.began, f.from.frozenUntil)+time.Second {
			w.end(f, Failed)
		}
	}
	return f.ended
}

func (w *world) end(f *flow, outcome Outcome) {
	h := f.to
	f.ended, h.flows = true, without(h.flows, f)
	if outcome == Done && h.held.add(f.chunk.index) {
		h.chunks++
		h.finished = w.now
	}
	w.report(h, func() { w.p.Ended(f.Transfer, int64(f.got+0.5), outcome, w.time()) })
}

func (w *world) kill(h *host) {
	h.dead = true
	for _, f := range h.flows {
		f.ended = true
	}
	w.report(h, func() { w.p.Leave(h.id, w.time()) })
}

// spread runs until these hosts hold all that was put, and returns the time.
func (w *world) spread(hosts []*host) time.Duration {
	w.tb.Helper()
	w.runUntil(func() bool {
		return !slices.ContainsFunc(hosts, func(h *host) bool { return h.chunks < len(w.chunks) })
	})
	return w.now
}

// payload is the wire bytes of one copy of all that was put.
func (w *world) payload() (bytes float64) {
	for _, c := range w.chunks {
		bytes += float64(c.ref.Size) * w.shrink
	}
	return bytes
}

// lineTimes is d over the time that one copy needs on an IDC's link.
func (w *world) lineTimes(d time.Duration) float64 { return d.Seconds() / (w.payload() / w.idcRate) }

// copies is the most that entered any IDC, in payloads.
func (w *world) copies() (most float64) {
	for _, s := range w.idcs {
		most = max(most, s.in.total/w.payload())
	}
	return most
}

// route opens routes between IDCs, given as pairs of their numbers.
func (w *world) route(pairs ...[2]int) {
	var routes []Route
	for _, pair := range pairs {
		routes = append(routes, Route{w.idcs[pair[0]].name, w.idcs[pair[1]].name})
	}
	w.p.SetRoutes(routes)
}
