package planner

import (
	"math"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// wire is one direction of a simulated link.
type wire struct {
	rate  float64 // bytes per second
	left  float64 // bytes that it can still carry in this step
	share float64 // of those, for each flow in this round
	flows int
	total float64
}

// simSite is a simulated IDC, or the centre.
type simSite struct {
	name    cluster.IDC
	in, out *wire
	rtt     time.Duration // to anywhere else
	hosts   []*host
}

// host is a simulated coordinator or node.
type host struct {
	id          cluster.MemberID
	site        *simSite
	in, out     *wire
	held        bitset // by simChunk.index
	chunks      int
	flows       []*flow // that it receives
	frozenUntil time.Duration
	dead        bool
	finished    time.Duration // when it last got a chunk
	lastOrder   time.Duration // its messages keep their order, each way
	lastReport  time.Duration
}

type simChunk struct {
	ref   chunk.Ref
	index int
}

// flow is a simulated transfer.
type flow struct {
	Transfer
	to, from *host
	chunk    *simChunk
	upstream *flow
	wires    []*wire
	size     float64 // on the wire
	got      float64
	passable float64 // what it had at the start of this step
	want     float64 // what it could still take in this step
	began    time.Duration
	reportAt time.Duration
	storedAt time.Duration
	ended    bool
}

func (w *world) newWire(rate float64) *wire {
	w.wires = append(w.wires, &wire{rate: rate})
	return w.wires[len(w.wires)-1]
}

// carry moves one step's bytes. Each round gives every flow an equal share of
// what its tightest wire has left, which comes close to max-min fairness from
// below and never overfills a wire.
func (w *world) carry() {
	for _, l := range w.wires {
		l.left = l.rate * w.step.Seconds()
	}
	hungry := w.scratch[:0]
	for _, f := range w.flows {
		f.passable = f.got
		if f.want = w.demand(f); f.want > 0 {
			hungry = append(hungry, f)
		}
	}
	w.scratch = hungry
	for round := 0; round < 4 && len(hungry) > 0; round++ {
		hungry = w.shareOut(hungry)
	}
}

// demand is how much the flow could take in this step if wires allowed.
func (w *world) demand(f *flow) float64 {
	if f.ended || w.now < f.to.frozenUntil || w.now < f.from.frozenUntil {
		return 0
	}
	limit := math.Inf(1)
	if f.to.site != f.from.site {
		if w.now < f.began+f.to.site.rtt {
			return 0
		}
		if w.streamRate > 0 {
			limit = w.streamRate * w.step.Seconds()
		}
	}
	there := 0.0
	if f.from.held.has(f.chunk.index) {
		there = f.size
	} else if f.upstream != nil {
		there = f.upstream.passable
	}
	return min(there-f.got, limit)
}

func (w *world) shareOut(hungry []*flow) []*flow {
	for _, f := range hungry {
		for _, l := range f.wires {
			l.flows++
		}
	}
	for _, l := range w.wires {
		if l.flows > 0 {
			l.share, l.flows = max(l.left, 0)/float64(l.flows), 0
		}
	}
	still := hungry[:0]
	for _, f := range hungry {
		bytes := f.want
		for _, l := range f.wires {
			if l.share < bytes {
				bytes = l.share
			}
		}
		for _, l := range f.wires {
			l.left -= bytes
			l.total += bytes
		}
		f.got += bytes
		if f.want -= bytes; f.want > 0 && bytes >= 1 {
			still = append(still, f)
		}
	}
	return still
}
