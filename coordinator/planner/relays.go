package planner

// planRelays fills the node's slots with chunks that its IDC has.
func (p *Planner) planRelays(n *member) {
	if !n.receives(p.now) {
		return
	}
	for parks := 0; n.backlog.pending(); {
		d, c := n.backlog.peek()
		switch {
		case n.arrival(c) != nil || !n.site.has(c):
			n.backlog.pop(c)
		case n.shuns(d) || !n.hasSlot(relaySlots, &n.backlog, d):
			return
		case p.relay(n, c, d.group):
			n.backlog.pop(c)
		case parks == maxParks:
			p.cutShort = true
			return
		default:
			n.backlog.park(c, SourceResting)
			parks++
		}
	}
}

// relay has n fetch c, which its IDC has, and reports whether it found a way.
// Only if every neighbour with c keeps failing it does c enter a second time.
func (p *Planner) relay(n *member, c *piece, g *group) bool {
	if source := p.localSource(n, c, nil); source != nil {
		p.order(n, source, c, g)
		return true
	}
	if !p.cutOff(n, c) {
		return false
	}
	source := p.outsideSource(n, c, nil)
	return source != nil && p.enter(n, source, c, g)
}

// cutOff reports whether there is no hope for n to get c inside its IDC.
func (p *Planner) cutOff(n *member, c *piece) bool {
	if !n.site.holds(c) || n.site.awaits(c) || n.site.entering(c) {
		return false
	}
	for _, m := range n.site.nodes {
		if m.ready && (m.holds(c) || m.arrival(c) != nil) && !n.givesUpOn(m, p.now) {
			return false
		}
	}
	return true
}
