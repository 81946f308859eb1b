package planner

import (
	"slices"
	"time"
)

const (
	sampleEvery = 500 * time.Millisecond
	// slowMemory is how long a member stays slow with no new evidence.
	slowMemory = time.Minute
)

// meter measures one direction of a link.
type meter struct {
	bytes int64   // since the last sample
	rate  float64 // bytes per second in the last sample
	peak  float64 // the best recent rate; it fades only while in use
}

func (m *meter) sample(seconds float64) {
	m.rate, m.bytes = float64(m.bytes)/seconds, 0
	if m.rate > 0 {
		m.peak = max(m.rate, 0.9*m.peak)
	}
}

// pace is how fast a node, a coordinator or an IDC has been. Slowness is always
// judged against other traffic, so a slow link or a starved machine that holds
// everyone back alike makes nobody slow.
type pace struct {
	received, sent meter
	expected       float64 // what its receivers could have taken from it, per second
	output         verdict
}

func (p *pace) weighOutput(seconds float64, now time.Time) {
	p.sent.sample(seconds)
	p.output.weigh(p.sent.rate, p.expected, now)
	p.expected = 0
}

// verdict says whether one direction of a link is slow.
type verdict struct {
	strikes int     // samples in which it fell behind, since it last kept up
	rate    float64 // in the latest such sample
	steady  int     // samples in a row at about that rate
	until   time.Time
}

func (v *verdict) slow(now time.Time) bool { return v.strikes >= 2 && now.Before(v.until) }

// proven tells a thin link, which is steady, from a starved machine, which is not.
func (v *verdict) proven(now time.Time) bool { return v.slow(now) && v.steady >= 5 }

// weigh takes in a sample in which it moved at rate, and other traffic showed
// that expected was possible.
func (v *verdict) weigh(rate, expected float64, now time.Time) {
	if !now.Before(v.until) {
		*v = verdict{}
	}
	if v.steady++; 2*rate <= v.rate || rate >= 2*v.rate {
		v.steady = 0
	}
	switch {
	case 3*rate < expected:
		v.strikes++
		v.until, v.rate = now.Add(slowMemory), rate
	case v.strikes < 2 || rate > 2*v.rate:
		*v = verdict{}
	}
}

// sender is the pace of the link that t leaves by.
func (t *transfer) sender() *pace {
	if t.origin == routed && !t.source.poor() {
		return &t.source.site.pace
	}
	return &t.source.pace
}

// crawls reports whether either end of t is known to be slow.
func (t *transfer) crawls(now time.Time) bool {
	return t.node.intake.slow(now) || t.source.intake.slow(now) || t.sender().output.slow(now)
}

// sampleSpeeds reports whether a sample was due.
func (p *Planner) sampleSpeeds() bool {
	began := p.sampled
	if p.now.Sub(began) < sampleEvery {
		return false
	}
	p.sampled = p.now
	seconds := p.now.Sub(began).Seconds()
	for _, s := range p.sites {
		s.received.sample(seconds)
		for _, n := range s.nodes {
			n.weighIntake(began, p.now)
		}
	}
	for n := range p.everyMember {
		for _, t := range n.in {
			if t.telling(began) && n.intake.strikes == 0 {
				t.sender().expected += t.possible()
			}
		}
	}
	for _, s := range p.sites {
		s.weighOutput(seconds, p.now)
	}
	for m := range p.everyMember {
		m.weighOutput(seconds, p.now)
		m.judge(p.now)
	}
	p.rateCoordinators()
	return true
}

// rateCoordinators shares the centre's load by the speed that each has shown.
func (p *Planner) rateCoordinators() {
	fastest := 0.0
	for _, m := range p.coordinators {
		fastest = max(fastest, m.sent.peak)
	}
	for _, m := range p.coordinators {
		if m.sent.peak > 0 {
			m.cost = min(fastest/m.sent.peak, busyPenalty)
		}
	}
}

// weighIntake holds the node to its IDC's rate, since it wants all that enters.
func (n *member) weighIntake(began, now time.Time) {
	seconds := now.Sub(began).Seconds()
	n.received.sample(seconds)
	expected := 0.0
	for _, t := range n.in {
		t.rate, t.sampled = float64(t.bytes-t.sampled)/seconds, t.bytes
		if t.telling(began) {
			expected = n.site.received.rate
		}
	}
	n.intake.weigh(n.received.rate, expected, now)
}

// telling reports whether t's rate is evidence about its two ends. It must have
// run since began. And if a node fetches from just one neighbour, there is no
// knowing which of the two is slow.
func (t *transfer) telling(began time.Time) bool {
	return !t.started.After(began) && (t.origin != local ||
		slices.ContainsFunc(t.node.in, func(other *transfer) bool { return other.source != t.source }))
}

// possible is the rate that t could have had from a good source.
func (t *transfer) possible() float64 {
	n := t.node
	switch {
	case t.origin != local:
		// Acting on this costs money, so only the same sample is evidence.
		return n.site.received.rate / float64(len(n.site.entries))
	case t.upstream != nil:
		return t.upstream.rate
	}
	return n.received.peak / float64(len(n.in))
}
