package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/notify"
	"spate/internal/pki"
	"spate/iplib"
	"spate/proto/pb"
	"spate/scheduler"
)

const (
	// silenceLimit ends the session of a member that has stopped reporting.
	silenceLimit = 5 * time.Second
	// listingLimit replaces it while a member sends its large first reports.
	listingLimit = time.Minute
)

var (
	errRemoved  = fsm.ErrRemoved
	errSilent   = status.Error(codes.DeadlineExceeded, "the coordinator heard no report for "+silenceLimit.String())
	errReplaced = status.Error(codes.Aborted, "a newer session took this one's place")
	errOutlived = status.Error(codes.PermissionDenied, "the cluster was restored or recovered without this coordinator: "+
		"start it with an empty directory and a joining token")
	errTwin = status.Error(codes.AlreadyExists, "another running server has this identity, so this data directory is a copy of that server's: "+
		"start this one with an empty directory and a joining token")
)

// session is one connected member.
type session struct {
	id     cluster.MemberID
	role   cluster.Role
	hello  *pb.Hello
	cancel context.CancelCauseFunc
	wake   notify.Flag

	// Guarded by Fleet.mu.
	record     *pb.Member // nil until the catalog has it
	ready      bool       // its full report is in
	seq        cluster.Seq
	incomplete map[cluster.ContentID]struct{}
	load       *pb.Load
	received   int64 // grows with every report of a transfer that has bytes
	portDown   bool
	overdue    cluster.Seq // a change that it did not confirm in time
	orders     []*pb.Order
}

// Session serves one member's session.
func (f *Fleet) Session(peer pki.Peer, stream pb.Membership_SessionServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	profile := first.GetHello().GetProfile()
	if err := daemon.CheckProfile(profile); err != nil || (peer.Role == cluster.Node) != (profile.Idc != "") {
		return status.Errorf(codes.InvalidArgument, "the session does not open with a valid profile: %v", err)
	}
	// Its raft log belongs to the lost history, so it can never be taken back.
	if epoch := first.Cursor.GetEpoch(); peer.Role == cluster.Coordinator && epoch != 0 && epoch < f.catalog.State().Cluster().GetEpoch() {
		return errOutlived
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancelCause(stream.Context())
	s := &session{
		id: peer.ID, role: peer.Role, hello: first.Hello, cancel: cancel, wake: notify.NewFlag(),
		incomplete: map[cluster.ContentID]struct{}{},
	}
	defer func() { f.update(func() { f.end(s, nil) }) }()
	if err := f.begin(s); err != nil {
		return err
	}
	// Neither can be waited for: only this handler's return unblocks a stream.
	go func() { cancel(f.listen(s, first, stream)) }()
	go func() { cancel(f.direct(ctx, s, stream)) }()
	if s.role == cluster.Node {
		workers.Go(func() { f.probe(ctx, s) })
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (f *Fleet) begin(s *session) error {
	defer f.arrived.Send()
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.sessions[s.id]; old != nil && old.hello.Instance != s.hello.Instance {
		return errTwin
	} else if old != nil {
		f.end(old, errReplaced)
	}
	s.record = f.catalog.State().Member(s.id)
	f.sessions[s.id] = s
	f.planner.Join(plannerMember(s.id, s.hello.Profile), time.Now())
	s.wake.Raise()
	return nil
}

// end needs mu.
func (f *Fleet) end(s *session, why error) {
	s.cancel(why)
	if f.sessions[s.id] != s {
		return
	}
	delete(f.sessions, s.id)
	f.planner.Leave(s.id, time.Now())
	f.scheduler.RemoveNode(s.id)
	f.changed.Send()
	if f.term != 0 && s.id != f.self {
		f.log.Info("member is down", "member", s.name())
	}
}

func (s *session) name() string { return cmp.Or(s.record.GetProfile().GetName(), string(s.id)) }

// offer tells the scheduler what a node is. It needs mu.
func (f *Fleet) offer(s *session) {
	if s.role != cluster.Node {
		return
	}
	p := s.hello.Profile
	n := scheduler.Node{
		ID: s.id, Name: s.name(), IDC: cluster.IDC(p.Idc), Region: iplib.Region(p.Region),
		URLs: p.PublicUrls, Capacity: p.Capacity, Draining: s.record.GetDraining(),
	}
	for _, carrier := range p.Carriers {
		n.Carriers = append(n.Carriers, iplib.Carrier(carrier))
	}
	f.scheduler.SetNode(n)
}

func (f *Fleet) listen(s *session, r *pb.Report, stream pb.Membership_SessionServer) error {
	watchdog := time.AfterFunc(listingLimit, func() { s.cancel(errSilent) })
	defer watchdog.Stop()
	for {
		err := f.take(s, r)
		if err != nil {
			return status.Errorf(codes.InvalidArgument, "bad report: %v", err)
		}
		if r.Ready {
			watchdog.Reset(silenceLimit)
		} else {
			watchdog.Reset(listingLimit)
		}
		if r, err = stream.Recv(); err != nil {
			return err
		}
	}
}

func (f *Fleet) direct(ctx context.Context, s *session, stream pb.Membership_SessionServer) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
		}
		f.mu.Lock()
		d := &pb.Directive{Epoch: f.catalog.State().Cluster().GetEpoch(), Term: f.term, Leader: f.term != 0, Orders: s.orders}
		s.orders = nil
		f.mu.Unlock()
		if err := stream.Send(d); err != nil {
			return err
		}
	}
}
