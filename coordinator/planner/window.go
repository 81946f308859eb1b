package planner

import (
	"slices"
	"time"

	"spate/internal/chunk"
)

// A node runs few transfers, since each holds a buffer of a chunk's size.
const (
	relaySlots   = 6
	entrySlots   = 7 // so that relays never keep the IDC's link waiting
	expressSlots = 8 // for what is urged, or more urgent than what is running
)

const (
	// baseWindow is how many bytes an IDC keeps ordered but not yet received.
	// It is no multiple of a chunk, which staggers entries: the next starts
	// while the others are part-way, so they never all land at once.
	baseWindow = chunk.MaxSize * 5 / 4
	// maxEntries bounds an IDC's entries when chunks are tiny or urgent.
	maxEntries = 32
)

// link is what is known of an IDC's way in.
type link struct {
	lag      time.Duration // from an order to its acknowledgement: about a round trip
	shrink   float64       // wire bytes per raw byte, lately
	failures int           // of entries, in a row
	exports  int           // running transfers to other IDCs
	pace                   // of its entries and its exports
}

// noteLag follows a falling lag at once and a rising one slowly, because a
// late answer says more about a busy machine than about the link.
func (l *link) noteLag(sample time.Duration) {
	if l.lag == 0 || sample < l.lag {
		l.lag = sample
	} else {
		l.lag += (min(sample, 2*l.lag) - l.lag) / 8
	}
}

func (l *link) noteShrink(t *transfer) {
	if size := float64(t.piece.size()); size > 0 {
		weight := size / (2 * chunk.MaxSize)
		l.shrink += (min(max(float64(t.bytes)/size, 0.2), 1) - l.shrink) * weight
	}
}

// minStreams is higher on a long link, where loss limits each stream.
func (l *link) minStreams() int { return min(2+int(l.lag/(20*time.Millisecond)), 6) }

// window covers the time that it takes to learn of an end and start another.
// It is generous, so that a rate which it limits grows from sample to sample.
// It shrinks with the chunks: among many streams, one can starve for seconds.
func (l *link) window() float64 {
	return baseWindow*l.shrink + l.received.peak*(3*l.lag+100*time.Millisecond).Seconds()
}

// left estimates the wire bytes that an entry has yet to bring.
func (l *link) left(t *transfer) float64 {
	size, got := float64(t.piece.size()), float64(t.bytes)
	if expected := size * l.shrink; got < expected {
		return expected - got
	}
	return max(size-got, 0) * l.shrink
}

// hasRoom reports whether the IDC's link wants an entry of c for d. Entries for
// less urgent groups do not count, and nor do those that may be crawling: a
// fresh one beside them shows whether they are. Among IDCs that feed each
// other, each keeps one entry that goes at no other's pace.
func (s *site) hasRoom(c *piece, d *need, now time.Time) bool {
	streams, bytes, ownPace := 0, 0.0, s.tier
	for _, t := range s.entries {
		if !s.backlog.overtakes(d, t) && !t.crawls(now) && t.node.intake.strikes == 0 {
			streams++
			bytes += s.left(t)
			ownPace = ownPace || t.upstream == nil
		}
	}
	if streams == len(s.entries) && streams >= min(max(3*len(s.nodes), relaySlots), maxEntries-expressSlots) {
		return false
	}
	// A chunk that is entering a feeder goes at the feeder's pace in any case.
	following := slices.ContainsFunc(s.feeders, func(f *site) bool { return f.entering(c) })
	return len(s.entries) < maxEntries && (following || !ownPace || streams < s.minStreams() || bytes < s.window())
}

// hasSlot reports whether the node may start a transfer for d, given the usual
// limit for that kind of transfer. d is a need of b.
func (n *member) hasSlot(limit int, b *backlog, d *need) bool {
	if n.rest.failures > 0 {
		return len(n.in) == 0 // one probe
	}
	if len(n.in) < limit {
		return true
	}
	ahead := 0
	for _, t := range n.in {
		if !b.overtakes(d, t) {
			ahead++
		}
	}
	return ahead < limit && len(n.in) < expressSlots
}
