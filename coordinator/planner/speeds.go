package planner

import "time"

const (
	sampleEvery = 500 * time.Millisecond
	// slowMemory is how long a member stays slow with no new evidence.
	slowMemory = time.Minute
)

// meter measures the bytes that a node or an IDC receives.
type meter struct {
	received int64   // since the last sample
	rate     float64 // bytes per second in the last sample
	peak     float64 // the best recent rate; it fades only while in use
}

func (m *meter) sample(seconds float64) {
	m.rate, m.received = float64(m.received)/seconds, 0
	if m.rate > 0 {
		m.peak = max(m.rate, 0.9*m.peak)
	}
}

// pace is how fast a member has been. Slowness is always judged against other
// traffic, so a slow link or a starved machine that holds everyone back alike
// makes nobody slow.
type pace struct {
	meter
	sent           int64 // since the last sample
	intake, output verdict
}

// verdict says whether one direction of a member's link is slow.
type verdict struct {
	strikes int // samples in which it fell behind, since it last kept up
	since   time.Time
	until   time.Time
	rate    float64 // in the latest such sample
}

func (v *verdict) slow(now time.Time) bool { return v.strikes >= 2 && now.Before(v.until) }

// proven reports whether it has been slow for too long to be a hiccup.
func (v *verdict) proven(now time.Time) bool { return v.slow(now) && now.Sub(v.since) >= 2*time.Second }

// weigh takes in a sample in which it moved at rate, and others showed that
// expected was possible.
func (v *verdict) weigh(rate, expected float64, now time.Time) {
	switch {
	case 3*rate < expected:
		if !now.Before(v.until) {
			*v = verdict{since: now}
		}
		v.strikes++
		v.until, v.rate = now.Add(slowMemory), rate
	case v.strikes < 2 || rate > 2*v.rate:
		*v = verdict{}
	}
}

// crawls reports whether either end of t is known to be slow.
func (t *transfer) crawls(now time.Time) bool {
	return t.node.intake.slow(now) || t.source.output.slow(now)
}

// sampleSpeeds reports whether a sample was due and could be judged.
func (p *Planner) sampleSpeeds() bool {
	began := p.sampled
	elapsed := p.now.Sub(began)
	if elapsed < sampleEvery {
		return false
	}
	p.sampled = p.now
	seconds := elapsed.Seconds()
	// After a gap in planning, the counts are of no particular time.
	sound := elapsed < 4*sampleEvery
	for _, s := range p.sites {
		s.sample(seconds)
		for _, n := range s.nodes {
			n.sample(seconds)
			spanned := false
			for _, t := range n.in {
				t.rate, t.sampled = float64(t.bytes-t.sampled)/seconds, t.bytes
				spanned = spanned || !t.started.After(began)
			}
			// Every node wants all that enters its IDC, so it should keep up.
			if sound && (spanned || 3*n.rate >= s.rate) {
				n.intake.weigh(n.rate, s.rate, p.now)
			}
		}
	}
	for m := range p.everyMember {
		if sound {
			m.output.weigh(float64(m.sent)/seconds, m.expectedOutput(began), p.now)
		}
		m.sent = 0
		m.judge(p.now)
	}
	return sound
}

// expectedOutput is the most that any one of the member's receivers could have
// taken from it since began: a fair share of what that receiver can take in.
func (m *member) expectedOutput(began time.Time) float64 {
	expected := 0.0
	for _, t := range m.out {
		n := t.node
		switch {
		case t.started.After(began) || n.intake.strikes > 0:
		case t.origin != local:
			// Acting on this costs money, so only the same sample is evidence.
			expected = max(expected, n.site.rate/float64(len(n.site.entries)))
		case t.upstream == nil:
			expected = max(expected, n.peak/float64(len(n.in)))
		}
	}
	return expected
}
