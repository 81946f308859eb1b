package planner

import (
	"slices"

	"spate/internal/cluster"
)

// Progress says how far a group has spread. It takes time in proportion to the
// number of nodes, whatever the size of the group. A node that has left keeps
// the figures of its last session. An unknown group gives the zero Progress.
func (p *Planner) Progress(id cluster.ContentID) Progress {
	g := p.groups[id]
	if g == nil {
		return Progress{}
	}
	progress := Progress{Bytes: g.bytes, Chunks: len(g.pieces)}
	for _, s := range p.sites {
		if len(s.nodes) == 0 {
			continue
		}
		idc := IDCProgress{IDC: s.name, Inflow: g.inflow[s], Nodes: make([]NodeProgress, len(s.nodes))}
		idc.Bytes, idc.Complete = s.backlog.held(g)
		for i, n := range s.nodes {
			node := NodeProgress{ID: n.id}
			if n.reported {
				node.Bytes, node.Complete = n.backlog.held(g)
			}
			if !node.Complete {
				node.Wait = p.wait(n, g)
			}
			idc.Nodes[i] = node
		}
		progress.IDCs = append(progress.IDCs, idc)
	}
	return progress
}

func (b *backlog) held(g *group) (bytes int64, all bool) {
	if d := b.needs[g]; d != nil {
		return g.bytes - d.bytes, false
	}
	return g.bytes, true
}

// wait says why n still lacks some of g.
func (p *Planner) wait(n *member, g *group) Wait {
	switch {
	case !n.ready:
		return Offline
	case slices.ContainsFunc(n.in, func(t *transfer) bool { return t.piece.in(g) }):
		return Transferring
	case g.class == Idle:
		return Unwanted
	case n.state.Full:
		return Full
	case n.rest.active(p.now):
		return Resting
	}
	d := n.backlog.needs[g]
	for n.holds(g.pieces[d.lacking]) {
		d.lacking++
	}
	c, parked := g.pieces[d.lacking], n.backlog.parked
	if !n.site.has(c) {
		if why := p.obstacle(n.site, c); why != Nothing {
			return why
		}
		parked = n.site.backlog.parked
	}
	if parked[c] == SourceResting {
		return SourceResting
	}
	return Queued
}

// Traffic says what has moved since the planner was made.
func (p *Planner) Traffic() Traffic {
	var traffic Traffic
	for _, s := range p.sites {
		idc := IDCTraffic{IDC: s.name, Inflow: s.inflow}
		for _, n := range s.nodes {
			idc.Nodes = append(idc.Nodes, NodeTraffic{
				ID: n.id, Centre: n.taken[centre], Local: n.taken[local], Routed: n.taken[routed],
			})
		}
		traffic.IDCs = append(traffic.IDCs, idc)
	}
	return traffic
}
