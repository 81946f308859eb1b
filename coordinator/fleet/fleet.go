// Package fleet is a coordinator's live picture of the other members. It feeds
// their reports to the planner and the scheduler, and while the coordinator
// leads it sends out the planner's orders.
package fleet

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"spate/coordinator/planner"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/inventory"
	"spate/internal/notify"
	"spate/proto/pb"
	"spate/scheduler"
)

const planEvery = 100 * time.Millisecond

// Fleet is safe for concurrent use.
type Fleet struct {
	self      cluster.MemberID
	catalog   *catalog.Replica
	scheduler *scheduler.Scheduler
	log       *slog.Logger
	started   time.Time
	// Downloads has what the members have served.
	Downloads *Tally
	replan    notify.Flag
	changed   notify.Broadcast // any report that is more than a measurement
	arrived   notify.Broadcast // a session has begun

	// mu is taken under the catalog's and the inventory's locks.
	mu       sync.Mutex
	planner  *planner.Planner
	sessions map[cluster.MemberID]*session
	term     uint64 // 0 unless this coordinator leads
}

// New starts to follow the catalog.
func New(self cluster.MemberID, replica *catalog.Replica, s *scheduler.Scheduler, downloads *Tally, log *slog.Logger) *Fleet {
	f := &Fleet{
		self: self, catalog: replica, scheduler: s, log: log, started: time.Now(), Downloads: downloads,
		replan: notify.NewFlag(), planner: planner.New(), sessions: map[cluster.MemberID]*session{},
	}
	f.planner.SetLeader(self)
	replica.Observe(f.observe)
	return f
}

// Changed returns a channel that closes when a member next has news.
func (f *Fleet) Changed() <-chan struct{} { return f.changed.Next() }

// Arrived returns a channel that closes when a session next begins.
func (f *Fleet) Arrived() <-chan struct{} { return f.arrived.Next() }

func (f *Fleet) update(change func()) {
	defer f.replan.Raise()
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// SetGroup implements inventory.Listener.
func (f *Fleet) SetGroup(id cluster.ContentID, class inventory.Class) {
	classes := [...]planner.Class{inventory.Live: planner.Live, inventory.Old: planner.Old, inventory.Idle: planner.Idle}
	f.update(func() { f.planner.SetGroup(id, classes[class]) })
}

// AddToGroup implements inventory.Listener.
func (f *Fleet) AddToGroup(id cluster.ContentID, refs []chunk.Ref) {
	f.update(func() { f.planner.Add(id, refs...) })
	f.changed.Send()
}

// RemoveGroup implements inventory.Listener.
func (f *Fleet) RemoveGroup(id cluster.ContentID) { f.update(func() { f.planner.RemoveGroup(id) }) }

func (f *Fleet) observe(old, next *catalog.State, change *pb.Change) {
	f.update(func() {
		policy := false
		for _, r := range change.Delete {
			policy = policy || r.GetRoute() != nil
		}
		for _, r := range change.Put {
			policy = policy || r.GetRoute() != nil || r.GetSetting() != nil
			if m := r.GetMember(); m != nil {
				f.observeMember(m, old.Member(cluster.MemberID(m.Id)) == nil)
			}
		}
		if policy {
			f.setPolicy(next)
		}
	})
}

func (f *Fleet) observeMember(m *pb.Member, isNew bool) {
	id := cluster.MemberID(m.Id)
	s := f.sessions[id]
	switch {
	case m.Removed:
		if s != nil {
			f.end(s, errRemoved)
		}
		f.planner.Forget(id, time.Now())
	case s != nil:
		s.record = m
		f.offer(s)
	case isNew && cluster.Role(m.Role) == cluster.Node:
		f.planner.Expect(plannerMember(id, m.Profile), time.Now())
	}
}

func plannerMember(id cluster.MemberID, p *pb.Profile) planner.Member {
	return planner.Member{ID: id, IDC: cluster.IDC(p.Idc), Capacity: p.Capacity}
}

func (f *Fleet) setPolicy(s *catalog.State) {
	var routes []planner.Route
	for r := range s.Routes() {
		routes = append(routes, planner.Route{From: cluster.IDC(r.From), To: cluster.IDC(r.To)})
	}
	var capped []cluster.IDC
	for idc, settings := range s.Settings().IDCs {
		if settings.Rate > 0 {
			capped = append(capped, idc)
		}
	}
	f.planner.SetRoutes(routes)
	f.planner.SetCapped(capped)
}

// Lead gives orders in the given term until ctx ends.
func (f *Fleet) Lead(ctx context.Context, term uint64) {
	f.setTerm(term)
	defer f.setTerm(0)
	again := time.NewTimer(0)
	defer again.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.replan:
		case <-again.C:
		}
		if f.plan() {
			again.Reset(planEvery)
		}
	}
}

func (f *Fleet) setTerm(term uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.term = term
	for _, s := range f.sessions {
		s.orders = nil
		s.wake.Raise()
	}
}

func (f *Fleet) plan() (busy bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, order := range f.planner.Plan(time.Now()) {
		s := f.sessions[order.Node]
		if s == nil {
			continue
		}
		out := &pb.Order{Ref: chunk.EncodeRefs(order.Ref), Source: string(order.Source), Cancel: order.Cancel}
		if source := f.sessions[order.Source]; source != nil {
			out.Address = source.hello.Profile.Address
		}
		s.orders = append(s.orders, out)
		s.wake.Raise()
	}
	return f.planner.Busy()
}
