package planner

import (
	"slices"
	"time"
)

const (
	firstRest = 250 * time.Millisecond
	longRest  = 8 * time.Second
	// keepsFailing is how many failures in a row justify paying to go around.
	keepsFailing = 3
	// suspicion is how long after a failure others are preferred to its source.
	suspicion = 10 * time.Second
)

// health is how a member's transfers have been failing.
//
// A failure rests only the pair of source and receiver, since either may be the
// broken one: a node that is cut off must not bar others from a coordinator.
type health struct {
	rest         backOff              // as a receiver
	troubles     map[*member]*backOff // as a source, by receiver
	suspectUntil time.Time
}

// backOff is a rest that doubles with each failure in a row.
type backOff struct {
	failures int
	failed   time.Time
	until    time.Time
}

func (b *backOff) active(now time.Time) bool { return now.Before(b.until) }

// fail rests after t. Transfers that were running together fail as one.
func (p *Planner) fail(b *backOff, t *transfer, weight int) {
	if b.failures > 0 && !t.started.After(b.failed) {
		return
	}
	b.failures += weight
	b.failed = p.now
	b.until = p.now.Add(min(firstRest<<min(max(b.failures-1, 0), 10), longRest))
	p.alarm(b.until)
	if t.origin != local {
		t.node.site.failures += weight
	}
}

func (p *Planner) blameSource(t *transfer, weight int) {
	source := t.source
	if source.troubles[t.node] == nil {
		if source.troubles == nil {
			source.troubles = map[*member]*backOff{}
		}
		source.troubles[t.node] = &backOff{}
	}
	trouble := source.troubles[t.node]
	if t.upstream != nil || t.adrift {
		// The fault is probably further up, and its report not in yet.
		p.fail(trouble, t, 0)
		return
	}
	p.fail(trouble, t, weight)
	source.suspectUntil = p.now.Add(suspicion + 4*trouble.until.Sub(p.now))
	source.judge(p.now)
}

func (p *Planner) blameReceiver(t *transfer) { p.fail(&t.node.rest, t, 1) }

func (p *Planner) succeed(t *transfer) {
	if t.node.rest.failures > 0 || t.source.troubles[t.node] != nil {
		p.retry = true
	}
	t.node.rest = backOff{}
	delete(t.source.troubles, t.node)
	if !t.source.suspectUntil.IsZero() {
		t.source.suspectUntil = time.Time{}
		t.source.judge(p.now)
	}
	if t.origin != local {
		t.node.site.failures = 0
	}
}

// pardon forgets all failures that m had a part in.
func (p *Planner) pardon(m *member) {
	m.health = health{}
	for other := range p.everyMember {
		delete(other.troubles, m)
	}
}

// mayAsk reports whether n may be ordered to fetch c from source now. After a
// rest, one transfer probes the pair before others follow.
func (n *member) mayAsk(source *member, c *piece, now time.Time) bool {
	if b := source.troubles[n]; b != nil {
		probing := b.failures > 0 && n.fetchesFrom(source)
		if probing || b.active(now) {
			return false
		}
	}
	// Reports could not tell the new transfer from one being cancelled.
	return !slices.ContainsFunc(n.dying, func(t *transfer) bool { return t.source == source && t.piece == c })
}

// givesUpOn reports whether source keeps failing n, and is resting for it.
func (n *member) givesUpOn(source *member, now time.Time) bool {
	b := source.troubles[n]
	return b != nil && b.failures >= keepsFailing && b.active(now)
}

// What multiplies a member's cost as a source. They also rank entry nodes.
const (
	busyPenalty    = 4
	suspectPenalty = 64 // for failing, or sending slowly
	slowPenalty    = 256
)

// judge brings the member's penalty up to date.
func (m *member) judge(now time.Time) {
	switch {
	case m.intake.slow(now):
		m.penalty = slowPenalty
	case m.output.slow(now) || now.Before(m.suspectUntil):
		m.penalty = suspectPenalty
	case m.state.Busy:
		m.penalty = busyPenalty
	default:
		m.penalty = 1
	}
}

// poor reports whether the member is a source of last resort.
func (m *member) poor() bool { return m.penalty >= suspectPenalty }
