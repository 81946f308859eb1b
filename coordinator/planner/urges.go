package planner

import (
	"slices"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

const (
	urgeLife = time.Minute
	maxUrges = 256 // for one node; further chunks come in their usual turn
)

// urge is a chunk that a downloader waits for.
type urge struct {
	piece   *piece
	expires time.Time
}

// Urge says that a downloader on node waits for c. The chunk goes there first,
// whatever the class of its group, and still enters the IDC only once. An urge
// lapses after a minute unless it is repeated.
func (p *Planner) Urge(node cluster.MemberID, c chunk.ID, now time.Time) {
	p.advance(now)
	n := p.members[node]
	if n == nil || n.site == nil || !n.connected {
		return
	}
	p.dropStaleUrges(n)
	expires := p.now.Add(urgeLife)
	if i := slices.IndexFunc(n.urges, func(u urge) bool { return u.piece.ref.ID == c }); i >= 0 {
		n.urges[i].expires = expires
	} else if len(n.urges) < maxUrges {
		if len(n.urges) == 0 {
			n.site.urging = append(n.site.urging, n)
		}
		n.urges = append(n.urges, urge{p.pin(c), expires})
	}
	n.site.dirty = true
}

func (p *Planner) planUrges(s *site) {
	for _, n := range slices.Clone(s.urging) {
		p.dropStaleUrges(n)
		for _, u := range n.urges {
			if !n.receives(p.now) || len(n.in) >= expressSlots {
				break
			}
			if c := u.piece; len(c.places) > 0 && n.arrival(c) == nil {
				p.hurry(n, c)
			}
		}
	}
}

// hurry gets c to n without regard for the IDC's window, or for a feeder that
// would have it later.
func (p *Planner) hurry(n *member, c *piece) {
	if s := n.site; s.has(c) {
		p.relay(n, c, nil)
	} else if !s.awaits(c) && len(s.entries) < maxEntries {
		if source := p.outsideSource(n, c, nil); source != nil {
			p.enter(n, source, c, nil)
		}
	}
}

func (n *member) urged(c *piece) bool {
	return slices.ContainsFunc(n.urges, func(u urge) bool { return u.piece == c })
}

func (p *Planner) dropStaleUrges(n *member) {
	p.dropUrges(n, func(u urge) bool { return n.holds(u.piece) || p.now.After(u.expires) })
}

func (p *Planner) dropUrges(n *member, stale func(urge) bool) {
	if len(n.urges) == 0 {
		return
	}
	n.urges = slices.DeleteFunc(n.urges, func(u urge) bool {
		if !stale(u) {
			return false
		}
		p.unpin(u.piece)
		return true
	})
	if len(n.urges) == 0 {
		n.site.urging = without(n.site.urging, n)
	}
}
