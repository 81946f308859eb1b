package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	"spate/coordinator/planner"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/proto/pb"
)

// warmUp is how long members get to connect to a coordinator that has just
// started before it takes them to be down.
const warmUp = 3 * time.Second

// Member is what is known of a connected member. It is valid only during the
// call that it is passed to.
type Member struct{ s *session }

// ID is the member's identity.
func (m Member) ID() cluster.MemberID { return m.s.id }

// Load is its last measurement, or nil.
func (m Member) Load() *pb.Load { return m.s.load }

// Knows reports whether it has applied the catalog up to seq.
func (m Member) Knows(seq cluster.Seq) bool { return m.s.ready && m.s.seq >= seq }

// Holds reports whether it has all of an upload or a version that the catalog
// had by seq.
func (m Member) Holds(id cluster.ContentID, seq cluster.Seq) bool {
	_, incomplete := m.s.incomplete[id]
	return m.Knows(seq) && !incomplete
}

// HoldsAll reports whether it has everything that the catalog had at seq, but
// for what excused accepts.
func (m Member) HoldsAll(seq cluster.Seq, excused func(cluster.ContentID) bool) bool {
	for id := range m.s.incomplete {
		if !excused(id) {
			return false
		}
	}
	return m.Knows(seq)
}

// Count says how many of ids are connected and pass test, which must not call
// the fleet.
func (f *Fleet) Count(ids []cluster.MemberID, test func(Member) bool) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		if s := f.sessions[id]; s != nil && test(Member{s}) {
			n++
		}
	}
	return n
}

// CountHolders says how many of ids hold a chunk.
func (f *Fleet) CountHolders(ids []cluster.MemberID, c chunk.ID) int {
	return f.Count(ids, func(m Member) bool { return f.planner.Holds(m.ID(), c) })
}

// Address is where a connected member says that it is.
func (f *Fleet) Address(id cluster.MemberID) (string, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.sessions[id]; s != nil {
		return s.hello.Profile.Address, true
	}
	return "", false
}

// Seq is how far a connected member's catalog has got.
func (f *Fleet) Seq(id cluster.MemberID) (cluster.Seq, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.sessions[id]; s != nil && s.ready {
		return s.seq, true
	}
	return 0, false
}

// Profiles returns what each connected member says about itself.
func (f *Fleet) Profiles() (said []*pb.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, s := range f.sessions {
		said = append(said, &pb.Member{Id: string(id), Role: string(s.role), Profile: s.hello.Profile})
	}
	return said
}

// Sources lists the addresses of the other members that hold a chunk.
func (f *Fleet) Sources(c chunk.ID) (coordinators, nodes []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range f.planner.Holders(c) {
		switch s := f.sessions[id]; {
		case s == nil || id == f.self:
		case s.role == cluster.Coordinator:
			coordinators = append(coordinators, s.hello.Profile.Address)
		default:
			nodes = append(nodes, s.hello.Profile.Address)
		}
	}
	return coordinators, nodes
}

// WarmingUp reports whether members that are not connected may only not have
// found this coordinator yet.
func (f *Fleet) WarmingUp() bool {
	if time.Since(f.started) > warmUp {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for m := range f.catalog.State().Members() {
		if s := f.sessions[cluster.MemberID(m.Id)]; s == nil || !s.ready {
			return true
		}
	}
	return false
}

// Confirm waits until every connected member has applied the catalog up to seq,
// and returns the names of the members that have not. One that is stuck, such as
// a coordinator whose disk is full, is waited for only once.
func (f *Fleet) Confirm(ctx context.Context, seq cluster.Seq) (unconfirmed []string) {
	wait, cancel := context.WithTimeout(ctx, silenceLimit+time.Second)
	defer cancel()
	inTime := f.Await(wait, func() bool {
		if f.WarmingUp() {
			return false
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, s := range f.sessions {
			if s.seq < seq && s.seq >= s.overdue {
				return false
			}
		}
		return true
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	for m := range f.catalog.State().Members() {
		s := f.sessions[cluster.MemberID(m.Id)]
		if s == nil || s.seq < seq {
			unconfirmed = append(unconfirmed, m.Profile.Name)
		}
		if s != nil && !inTime && ctx.Err() == nil {
			s.overdue = max(s.overdue, seq)
		}
	}
	slices.Sort(unconfirmed)
	return unconfirmed
}

// Await waits until done is true or ctx ends, and reports which. It asks after
// each piece of news, and now and then.
func (f *Fleet) Await(ctx context.Context, done func() bool) bool {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		changed := f.Changed()
		if done() {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-changed:
		case <-tick.C:
		}
	}
}

// Status describes the members, in order of ID, and the IDCs.
func (f *Fleet) Status() (members []*pb.MemberStatus, idcs []*pb.IDCStatus) {
	downloads := map[string]*pb.Downloads{}
	_, byNode := f.Downloads.Of("")
	for _, d := range byNode {
		downloads[d.Key] = d
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := map[cluster.MemberID]planner.NodeTraffic{}
	byIDC := map[string]*pb.IDCStatus{}
	for _, t := range f.planner.Traffic().IDCs {
		byIDC[string(t.IDC)] = &pb.IDCStatus{Idc: string(t.IDC), Entered: t.Entered, Repeated: t.Repeated}
		for _, n := range t.Nodes {
			taken[n.ID] = n
		}
	}
	for m := range f.catalog.State().Members() {
		status := f.memberStatus(m, taken[cluster.MemberID(m.Id)])
		status.Downloads = downloads[m.Profile.Name]
		members = append(members, status)
		idc := byIDC[m.Profile.Idc]
		if idc == nil {
			continue
		}
		if idc.Nodes++; idc.Nodes == 1 {
			idcs = append(idcs, idc)
		}
		if status.Up {
			idc.NodesUp++
			idc.Stored += status.Load.GetStored()
		}
	}
	slices.SortFunc(idcs, func(a, b *pb.IDCStatus) int { return strings.Compare(a.Idc, b.Idc) })
	return members, idcs
}

func (f *Fleet) memberStatus(m *pb.Member, taken planner.NodeTraffic) *pb.MemberStatus {
	status := &pb.MemberStatus{
		Member: m, Trouble: "not connected",
		FromCentre: taken.Centre.Bytes, FromIdc: taken.Local.Bytes, FromRoute: taken.Routed.Bytes,
	}
	s := f.sessions[cluster.MemberID(m.Id)]
	if s == nil || !s.ready {
		return status
	}
	status.Up, status.Load, status.Trouble = true, s.load, s.load.GetTrouble()
	status.Incomplete, status.Utilisation = int64(len(s.incomplete)), f.scheduler.Utilisation(s.id, time.Now())
	if s.portDown {
		status.Trouble = "its download port does not answer"
	}
	return status
}
