package planner

import (
	"slices"
	"time"
)

const (
	// stallAfter is how long a transfer may go without a report or a new byte.
	stallAfter = 3 * time.Second
	// storeAfter is how long a node may take to check and sync a whole chunk.
	storeAfter = 15 * time.Second
	// pause is a gap between Plans that means the planner itself was held up.
	pause = time.Second
)

// allowForPause gives reports that queued up during a pause time to come in.
func (p *Planner) allowForPause() {
	if p.now.Sub(p.ticked) > pause && p.lenientUntil.Before(p.ticked) {
		p.lenientUntil = p.now.Add(pause / 2)
	}
}

// watch hands over the node's transfers that have stopped.
func (p *Planner) watch(n *member) {
	if p.now.Before(p.lenientUntil) {
		return
	}
	for _, t := range slices.Clone(n.dying) {
		switch {
		case t.told.IsZero() || p.now.Sub(t.told) < stallAfter:
		case p.now.Sub(t.heard) >= stallAfter:
			p.abandon(t)
		default: // the node goes on with it, so it has missed the order
			t.told = time.Time{}
			p.oweCancel(n)
		}
	}
	for i := len(n.in) - 1; i >= 0; i = min(i, len(n.in)) - 1 {
		switch t := n.in[i]; {
		case p.now.Sub(t.heard) >= stallAfter:
			p.blameReceiver(t)
			p.cancel(t)
		case t.stalled():
			p.blameSource(t, 2)
			p.cancel(t)
		}
	}
}

// stalled reports whether t has stopped though its source has the bytes.
func (t *transfer) stalled() bool {
	limit := stallAfter
	if t.bytes > 0 && t.bytes >= t.piece.size() {
		limit = storeAfter
	}
	// By the node's own reports: silence is not the source's fault.
	return t.upstream == nil && t.heard.Sub(t.moved) >= limit
}

// takeOver cancels the node's transfers that a slow member holds up, where
// starting again another way is clearly quicker.
func (p *Planner) takeOver(n *member) {
	for _, t := range slices.Clone(n.in) {
		if t.phase == running && p.now.Sub(t.started) >= 2*sampleEvery && p.betterWay(t) {
			p.cancel(t)
		}
	}
}

func (p *Planner) betterWay(t *transfer) bool {
	n, s, c := t.node, t.node.site, t.piece
	if t.origin == local {
		return t.crawls(p.now) && !n.intake.slow(p.now) && t.outlasts(1, float64(c.size()-t.bytes)) &&
			!t.feedsEntry() && p.good(p.localSource(n, c, t), n)
	}
	// What an entry has brought so far is paid for, so the bar is higher.
	if s.holds(c) || s.received.peak == 0 || !t.outlasts(1+2*float64(c.size())/s.received.peak, s.left(t)) {
		return false
	}
	if n.intake.proven(p.now) {
		return !n.urged(c) && slices.ContainsFunc(s.nodes, func(other *member) bool {
			return other.receives(p.now) && !other.intake.slow(p.now) && p.outsideSource(other, c, t) != nil
		})
	}
	// A sender's rate depends on its receivers, so it takes more samples to convict.
	sender := t.sender().output
	return sender.proven(p.now) && sender.strikes >= 5 && !s.capped && p.good(p.outsideSource(n, c, t), n)
}

// feedsEntry reports whether another IDC has paid for bytes that hang on t.
func (t *transfer) feedsEntry() bool {
	return slices.ContainsFunc(t.node.out, func(d *transfer) bool {
		return d.upstream == t && (d.origin != local || d.feedsEntry())
	})
}

// outlasts reports whether t needs more than seconds for bytes at its latest rate.
func (t *transfer) outlasts(seconds, bytes float64) bool { return bytes > seconds*t.rate }
