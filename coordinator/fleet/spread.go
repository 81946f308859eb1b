package fleet

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"spate/coordinator/planner"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/proto/pb"
)

const (
	// stragglerWait is how long a put waits for the last nodes once each IDC
	// has a copy.
	stragglerWait = 10 * time.Second
	// unreachableAfter is how long a put waits for an IDC into which nothing
	// moves although its nodes are connected.
	unreachableAfter = 30 * time.Second
)

// Subject is an upload or a version whose spread is asked about.
type Subject struct {
	ID cluster.ContentID
	// Since is the change that gave it a manifest, or 0 while it has none.
	Since cluster.Seq
}

// Spread says how far a subject has got. With cells, each node has a grid.
func (f *Fleet) Spread(subject Subject, cells int) *pb.Spread {
	spread, _ := f.spread(subject, cells)
	return spread
}

// idcState is what a put's patience with an IDC depends on.
type idcState struct {
	able     bool  // one of its nodes is up and has room
	queued   bool  // it waits its turn behind other transfers
	received int64 // changes whenever bytes reach one of its nodes
}

func (f *Fleet) spread(subject Subject, cells int) (*pb.Spread, []idcState) {
	warmingUp := f.WarmingUp()
	f.mu.Lock()
	defer f.mu.Unlock()
	progress, grid := f.planner.Progress(subject.ID), f.planner.Grid(subject.ID, cells)
	// Until this coordinator has read the manifest, the planner lacks its chunks.
	known := subject.Since != 0 && f.sessions[f.self] != nil && f.sessions[f.self].seq >= subject.Since
	spread := &pb.Spread{Id: uint64(subject.ID), Bytes: progress.Bytes, Chunks: int64(progress.Chunks), Complete: known && !warmingUp}
	states := make([]idcState, len(progress.IDCs))
	for i, idc := range progress.IDCs {
		out := &pb.IDCSpread{Idc: string(idc.IDC), Held: idc.Bytes, HasCopy: known && idc.Complete, Entered: idc.Entered, Repeated: idc.Repeated}
		for _, n := range idc.Nodes {
			node, able := f.nodeSpread(subject, n)
			node.Grid = grid.Row(n.ID)
			out.Nodes = append(out.Nodes, node)
			if s := f.sessions[n.ID]; s != nil {
				states[i].received += s.received
			}
			states[i].able = states[i].able || able
			states[i].queued = states[i].queued || n.Wait == planner.Queued
			spread.Complete = spread.Complete && (node.Complete || !able)
		}
		slices.SortFunc(out.Nodes, func(a, b *pb.NodeSpread) int { return strings.Compare(a.Name, b.Name) })
		spread.Idcs = append(spread.Idcs, out)
	}
	return spread, states
}

func (f *Fleet) nodeSpread(subject Subject, n planner.NodeProgress) (node *pb.NodeSpread, able bool) {
	node = &pb.NodeSpread{Name: f.catalog.State().Member(n.ID).GetProfile().GetName(), Held: n.Bytes, Waiting: n.Wait.String()}
	s := f.sessions[n.ID]
	switch {
	case s == nil:
		return node, false
	case subject.Since != 0 && (Member{s}).Holds(subject.ID, subject.Since):
		node.Complete, node.Waiting = true, ""
	case s.load.GetTrouble() != "" && !n.Complete:
		node.Waiting = s.load.Trouble
		return node, false
	case n.Complete && subject.Since == 0:
		node.Waiting = "the rest of the upload"
	case n.Complete:
		node.Waiting = "the manifest"
	}
	return node, true
}

// Vigil decides when one put has waited long enough. The zero Vigil is ready.
type Vigil struct {
	copiesSince time.Time // since when every reachable IDC has had a copy
	moved       map[string]movement
}

type movement struct {
	bytes int64
	at    time.Time
}

// Look returns the subject's spread, with Ready set if the put may go on.
func (v *Vigil) Look(f *Fleet, subject Subject, now time.Time) *pb.Spread {
	spread, states := f.spread(subject, 0)
	if v.moved == nil {
		v.moved = map[string]movement{}
	}
	copies := subject.Since != 0
	for i, idc := range spread.Idcs {
		last, bytes := v.moved[idc.Idc], idc.Held+states[i].received
		if last.at.IsZero() || last.bytes != bytes || states[i].queued || idc.HasCopy {
			last = movement{bytes, now}
			v.moved[idc.Idc] = last
		}
		reachable := states[i].able && now.Sub(last.at) < unreachableAfter
		copies = copies && (idc.HasCopy || !reachable)
	}
	if !copies {
		v.copiesSince = time.Time{}
	} else if v.copiesSince.IsZero() {
		v.copiesSince = now
	}
	spread.Ready = spread.Complete || copies && now.Sub(v.copiesSince) >= stragglerWait
	return spread
}

// Lacking is, for each IDC, the bytes of refs of which it has no copy.
func (f *Fleet) Lacking(refs []chunk.Ref) (lacking []*pb.IDCBytes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, idc := range f.planner.Traffic().IDCs {
		out := &pb.IDCBytes{Idc: string(idc.IDC)}
		for _, ref := range refs {
			if !slices.ContainsFunc(idc.Nodes, func(n planner.NodeTraffic) bool { return f.planner.Holds(n.ID, ref.ID) }) {
				out.Bytes += int64(ref.Size)
			}
		}
		lacking = append(lacking, out)
	}
	return lacking
}

// Unfinished returns a quick test of whether some node that is up and has room
// does not hold a subject yet.
func (f *Fleet) Unfinished() func(Subject) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	incomplete, known := map[cluster.ContentID]struct{}{}, cluster.Seq(math.MaxUint64)
	for _, s := range f.sessions {
		if s.role == cluster.Node && s.load.GetTrouble() == "" {
			maps.Copy(incomplete, s.incomplete)
			known = min(known, s.seq)
		}
	}
	return func(subject Subject) bool {
		_, lacked := incomplete[subject.ID]
		return lacked || subject.Since > known
	}
}
