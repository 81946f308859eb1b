package scheduler

import (
	"iter"
	"time"

	"spate/internal/cluster"
	"spate/iplib"
)

// Step is the rule that decided a choice.
type Step int

// The steps, in the order in which they are tried.
const (
	CarrierLow Step = iota
	CarrierMedium
	AnyLow
	AnyMedium
	AllFull
	Fetching
	Coordinator
	stepCount
)

// String is the step's label in metrics.
func (s Step) String() string {
	return [...]string{"carrier_low", "carrier_medium", "any_low", "any_medium", "all_full", "fetching", "coordinator"}[s]
}

// query is one client's download.
type query struct {
	place    iplib.Place
	reach    reach
	content  cluster.ContentID
	knownAt  cluster.Seq
	now      time.Time
	mayFetch bool // a node that lacks the version will do
	dry      bool // nobody's turn is used up
}

type choice struct {
	step   Step
	member member // unset for Coordinator
	route  *route
}

// search is a look for a version's holders, with all that its result depends on.
type search struct {
	content       cluster.ContentID
	knownAt       cluster.Seq
	era, progress uint64
}

// stage is one place to look for a node.
type stage struct {
	step  Step
	pool  *pool
	level int
}

// stages yields steps 1 to 4, best first.
func (r *route) stages() iter.Seq[stage] {
	return func(yield func(stage) bool) {
		if lowThenMedium(r.carrier, CarrierLow, CarrierMedium, yield) &&
			lowThenMedium(r.anywhere, AnyLow, AnyMedium, yield) {
			yield(stage{AllFull, widest(r.anywhere), fullBand})
		}
	}
}

func lowThenMedium(circles []*pool, low, medium Step, yield func(stage) bool) bool {
	for _, p := range circles {
		for level := range lowBands {
			if !yield(stage{low, p, level}) {
				return false
			}
			if p.bands[level].ceiling >= mediumLoad {
				break // the other low bands are the same
			}
		}
	}
	return len(circles) == 0 || yield(stage{medium, widest(circles), mediumBand})
}

// choose goes through the steps, and leaves q.mayFetch set if it took the fifth.
func (f *fleet) choose(q *query) choice {
	r := f.route(q.place, q.reach)
	if len(r.anywhere) == 0 {
		return choice{step: Coordinator, route: r}
	}
	all, search := widest(r.anywhere), search{q.content, q.knownAt, f.era, f.progress}
	if all.inVain != search {
		if c, ok := f.first(r, q); ok {
			return c
		}
		all.inVain = search
	}
	q.mayFetch = true
	if c, ok := f.first(r, q); ok {
		return choice{Fetching, c.member, r}
	}
	return choice{step: Coordinator, route: r}
}

func (f *fleet) first(r *route, q *query) (choice, bool) {
	for s := range r.stages() {
		if m, ok := s.pool.take(s.pool.band(s.level, f.era, q.now), q); ok {
			return choice{s.step, m, r}, true
		}
	}
	return choice{}, false
}

// urls lists the chosen node and the next best. A client that uses them all at
// once should stay on its carrier and off full nodes, so without fallbacks those
// come only as a lone node's spare.
func (f *fleet) urls(c choice, q *query, limit int, fallbacks bool) []string {
	urls := append(make([]string, 0, max(limit, 1)), c.member.base)
	for s := range c.route.stages() {
		worse := s.step > c.step && (s.step == AllFull || s.step >= AnyLow && c.step < AnyLow)
		if worse && !fallbacks {
			urls = urls[:len(urls):min(cap(urls), max(len(urls), 2))]
		}
		if len(urls) == cap(urls) {
			break
		}
		urls = s.pool.appendOthers(urls, s.pool.band(s.level, f.era, q.now), q)
	}
	return urls
}
