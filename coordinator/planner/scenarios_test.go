package planner

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// All times in this file are simulated, so no result depends on the machine.

const (
	large      = 256 * mib
	uploadRate = 200e6
	exactlyOne = 1.00001
)

var allToAll = [][2]int{{0, 1}, {0, 2}, {1, 0}, {1, 2}, {2, 0}, {2, 1}}

func atMost(tb testing.TB, what string, got, limit float64) {
	tb.Helper()
	tb.Logf("%s: %.4f", what, got)
	if got > limit {
		tb.Errorf("%s is %.4f, want at most %.4f", what, got, limit)
	}
}

func except(hosts []*host, h *host) []*host { return without(slices.Clone(hosts), h) }

func TestHealthySpreadRunsAtLineRateAndPaysOnce(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*layout)
		limit  float64
	}{
		"large":              {func(*layout) {}, 1.005},
		"three coordinators": {func(l *layout) { l.coordinators = 3 }, 1.005},
		"2 IDCs of 12":       {func(l *layout) { l.idcs, l.nodes = 2, 12 }, 1.005},
		"one node an IDC":    {func(l *layout) { l.nodes = 1 }, 1.005},
		"compressed":         {func(l *layout) { l.shrink = 0.28 }, 1.02},
		"100 ms":             {func(l *layout) { l.rtt = 100 * ms }, 1.02},
		// Four streams fill this link and no fewer.
		"100 ms with loss": {func(l *layout) { l.rtt, l.streamRate = 100*ms, 25*mbit }, 1.1},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab()
			c.change(&l)
			w := newWorld(t, l)
			w.put(1, large, uploadRate)
			atMost(t, "line times", w.lineTimes(w.spread(w.all)), c.limit)
			atMost(t, "copies", w.copies(), exactlyOne)
			for _, idc := range w.p.Traffic().IDCs {
				for _, n := range idc.Nodes {
					if n.Centre.Chunks == 0 || n.Routed != (Taken{}) || idc.Repeated != 0 {
						t.Errorf("%s took %+v, and its IDC %+v", n.ID, n, idc.Inflow)
					}
				}
			}
		})
	}
}

func TestAsManyChunksAsNodesEnterThroughOneEach(t *testing.T) {
	for _, l := range []layout{lab(), fleet(2, 12)} {
		w := newWorld(t, l)
		w.put(1, int64(l.nodes)*8*mib, uploadRate)
		w.spread(w.all)
		w.runUntil(func() bool { return !w.p.Busy() })
		for _, idc := range w.p.Traffic().IDCs {
			for _, n := range idc.Nodes {
				if n.Centre.Chunks != 1 || n.Local.Chunks != int64(l.nodes-1) {
					t.Errorf("of %d chunks, a node took %+v", l.nodes, n)
				}
			}
		}
	}
}

func TestSmallFileHasNoSecondLeg(t *testing.T) {
	l := lab()
	l.step = ms / 2
	w := newWorld(t, l)
	w.put(1, mib, uploadRate)
	atMost(t, "seconds over line time", w.spread(w.all).Seconds()-mib/l.idcRate, 0.015)
}

func TestThinCentreSendsOneCopy(t *testing.T) {
	for name, routes := range map[string][][2]int{
		"all to all": allToAll,
		"ring":       {{0, 1}, {1, 2}, {2, 0}},
		"tiers":      {{2, 1}, {1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab()
			l.centreRate = l.idcRate
			w := newWorld(t, l)
			w.route(routes...)
			w.put(1, large/2, uploadRate)
			atMost(t, "line times", w.lineTimes(w.spread(w.all)), 1.05)
			atMost(t, "copies", w.copies(), exactlyOne)
			atMost(t, "copies from the centre", w.centre.out.total/w.payload(), exactlyOne)
		})
	}
}

func TestFollowersSeedWhenTheLeadersLinkIsThin(t *testing.T) {
	l := lab()
	l.coordinators = 3
	w := newWorld(t, l)
	for i, rate := range []float64{100, 300, 10} {
		w.centre.hosts[i].out.rate = rate * mbit
	}
	w.put(1, large, uploadRate)
	atMost(t, "line times", w.lineTimes(w.spread(w.all)), 1.1)
	atMost(t, "copies", w.copies(), 1.03)
}

func TestSlowNodeDoesNotHoldUpTheOthers(t *testing.T) {
	for _, way := range []string{"both", "in", "out"} {
		for _, from := range []time.Duration{0, 7 * time.Second, 15 * time.Second} {
			for i := range 4 {
				t.Run(fmt.Sprint(way, "/", from, "/node", i), func(t *testing.T) {
					w := newWorld(t, lab())
					slow := w.idcs[0].hosts[i]
					w.at(from, func() {
						if way != "out" {
							slow.in.rate = 10 * mbit
						}
						if way != "in" {
							slow.out.rate = 10 * mbit
						}
					})
					w.put(1, large, uploadRate)
					limit := 1.1
					if way == "out" {
						limit = 1.15 // what only it holds must not enter again
					}
					atMost(t, "line times", w.lineTimes(w.spread(except(w.all, slow))), limit)
					atMost(t, "copies", w.copies(), 1.04)
				})
			}
		}
	}
}

func TestSlowNodeOfTwoIsToldFromItsNeighbour(t *testing.T) {
	for from := time.Duration(0); from <= 18*time.Second; from += time.Second {
		for i := range 2 {
			l := lab()
			l.idcs, l.nodes = 1, 2
			w := newWorld(t, l)
			slow := w.all[i]
			w.at(from, func() { slow.in.rate, slow.out.rate = 10*mbit, 10*mbit })
			w.put(1, large, uploadRate)
			atMost(t, fmt.Sprint("line times, node ", i, " slow from ", from), w.lineTimes(w.spread(except(w.all, slow))), 1.15)
		}
	}
}

func TestSlowIDCDoesNotHoldUpThoseItIsRoutedTo(t *testing.T) {
	w := newWorld(t, lab())
	w.route(allToAll...)
	w.idcs[0].in.rate, w.idcs[0].out.rate = 10*mbit, 10*mbit
	w.put(1, large, uploadRate)
	atMost(t, "line times", w.lineTimes(w.spread(w.all[4:])), 1.1)
}

func TestCrawlingLinkIsNeverTimedOut(t *testing.T) {
	l := lab()
	l.idcRate, l.step = mbit, 20*ms
	w := newWorld(t, l)
	w.put(1, 40*mib, uploadRate)
	atMost(t, "line times", w.lineTimes(w.spread(w.all)), 1.01)
	atMost(t, "copies", w.copies(), exactlyOne)
}

func TestStarvedMachinePaysOnce(t *testing.T) {
	for seed := range uint64(12) {
		l := lab()
		l.seed, l.coordinators, l.step = seed, 3, 5*ms
		if seed%2 == 0 {
			l.idcRate = 400 * mbit
		}
		w := newWorld(t, l)
		if seed%3 == 0 {
			w.route(allToAll...)
		}
		for _, h := range slices.Concat(w.all, w.centre.hosts) {
			for at := time.Duration(0); at < 2*time.Minute; at += time.Duration(w.rand.Int64N(int64(time.Second))) {
				length := time.Duration(w.rand.Int64N(int64(time.Second)))
				w.at(at, func() { h.frozenUntil = w.now + length })
				at += length
			}
		}
		w.put(1, large, uploadRate)
		w.spread(w.all)
		atMost(t, fmt.Sprint("copies with seed ", seed), w.copies(), exactlyOne)
	}
}

func TestNodeThatDiesOrFreezesCostsLittle(t *testing.T) {
	for name, fault := range map[string]func(*world, *host){
		"killed": (*world).kill,
		"frozen": func(_ *world, h *host) { h.frozenUntil = time.Hour },
	} {
		for i := range 4 {
			t.Run(fmt.Sprint(name, i), func(t *testing.T) {
				w := newWorld(t, lab())
				victim := w.idcs[0].hosts[i]
				w.at(9*time.Second, func() { fault(w, victim) })
				w.put(1, large, uploadRate)
				atMost(t, "line times", w.lineTimes(w.spread(except(w.all, victim))), 1.15)
				atMost(t, "copies", w.copies(), 1.04)
			})
		}
	}
}

func TestSmallPutOvertakesAHugeOne(t *testing.T) {
	w := newWorld(t, lab())
	w.put(1, 4*large, 1e10)
	w.runUntil(func() bool { return w.now >= 5*time.Second })
	w.put(2, mib, uploadRate)
	small := len(w.chunks) - 1
	w.runUntil(func() bool {
		return !slices.ContainsFunc(w.all, func(h *host) bool { return !h.held.has(small) })
	})
	atMost(t, "seconds", w.now.Seconds()-5, 0.6)
}

func TestLateNodeFillsFromItsIDCAroundASlowSender(t *testing.T) {
	w := newWorld(t, lab())
	late := w.idcs[0].hosts[3]
	w.p.Leave(late.id, w.time())
	w.put(1, large, uploadRate)
	began := w.spread(except(w.all, late))
	w.idcs[0].hosts[0].out.rate = 10 * mbit
	w.p.Join(Member{ID: late.id, IDC: late.site.name}, w.time())
	w.p.Ready(late.id, w.time())
	atMost(t, "seconds", (w.spread(w.all) - began).Seconds(), 1.2*large/w.hostRate)
	atMost(t, "copies", w.copies(), exactlyOne)
}

// fleet has 300 MB/s for each node and each IDC's link, and 3 GB/s at the centre.
func fleet(idcs, nodes int) layout {
	return layout{coordinators: 1, idcs: idcs, nodes: nodes, shrink: 1, step: 2 * ms, seed: 1,
		hostRate: 300e6, idcRate: 300e6, centreRate: 3e9}
}

func TestBigIDCKeepsUpWithItsLink(t *testing.T) {
	w := newWorld(t, fleet(1, 100))
	w.put(1, 1.5e9, 1e12)
	atMost(t, "line times", w.lineTimes(w.spread(w.all)), 1.2)
	atMost(t, "copies", w.copies(), exactlyOne)
}

// BenchmarkSimulatedFleet spreads 3 GB to 2,600 nodes. The targets are 1.2 line
// times, and less than one second in the planner for each simulated second.
func BenchmarkSimulatedFleet(b *testing.B) {
	for b.Loop() {
		w := newWorld(b, fleet(10, 260))
		w.put(1, 3e9, 1e12)
		took := w.spread(w.all)
		b.ReportMetric(w.lineTimes(took), "simulated-line-times")
		b.ReportMetric(w.copies(), "copies")
		b.ReportMetric(w.planning.Seconds()/took.Seconds(), "planner-s/simulated-s")
	}
}
