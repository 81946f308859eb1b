package fleet

import (
	"errors"
	"time"

	"spate/coordinator/planner"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/proto/pb"
)

var outcomes = map[pb.TransferReport_State]planner.Outcome{
	pb.TransferReport_DONE:      planner.Done,
	pb.TransferReport_FAILED:    planner.Failed,
	pb.TransferReport_CANCELLED: planner.Cancelled,
	pb.TransferReport_REFUSED:   planner.Refused,
}

// take applies one report.
func (f *Fleet) take(s *session, r *pb.Report) error {
	have, err1 := chunk.DecodeIDs(r.Have)
	lost, err2 := chunk.DecodeIDs(r.Lost)
	urged, err3 := chunk.DecodeIDs(r.Urge)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions[s.id] != s {
		return nil
	}
	news := len(have)+len(lost)+len(urged)+len(r.Transfers) > 0
	// Transfers come first: what the report says is held is newer.
	for _, t := range r.Transfers {
		if len(t.Chunk) != len(chunk.ID{}) {
			return errors.New("a transfer names no chunk")
		}
		s.received += t.WireBytes
		transfer := planner.Transfer{Node: s.id, Source: cluster.MemberID(t.Source), Chunk: chunk.ID(t.Chunk)}
		if outcome, ended := outcomes[t.State]; ended {
			f.planner.Ended(transfer, t.WireBytes, outcome, now)
		} else {
			f.planner.Moving(transfer, t.WireBytes, now)
		}
	}
	f.planner.Have(s.id, have...)
	f.planner.Lost(s.id, lost...)
	for _, id := range urged {
		f.planner.Urge(s.id, id, now)
	}
	if r.Hello != nil {
		f.offer(s)
	}
	news = f.takeLoad(s, r.Load, now) || news
	news = f.takeProgress(s, r, now) || news
	f.Downloads.add(s.name(), r.Downloads, f.scheduler.Table())
	if news {
		f.replan.Raise()
		f.changed.Send()
	}
	return nil
}

// takeLoad reports whether the load changes what the member can be ordered.
func (f *Fleet) takeLoad(s *session, load *pb.Load, now time.Time) bool {
	if load == nil {
		return false
	}
	was := s.state()
	s.load = load
	if s.role == cluster.Node {
		f.scheduler.Report(s.id, load, now)
	}
	if s.state() == was {
		return false
	}
	f.planner.SetState(s.id, s.state())
	return true
}

func (s *session) state() planner.State {
	capacity := s.hello.Profile.Capacity
	return planner.State{
		Full:  s.load.GetTrouble() != "",
		Tight: s.load.GetTight(),
		Busy:  capacity > 0 && s.load.GetDownloadRate() > capacity/2,
	}
}

// takeProgress reports whether the member has got further.
func (f *Fleet) takeProgress(s *session, r *pb.Report, now time.Time) bool {
	seq := cluster.Seq(r.Cursor.GetSeq())
	if r.Cursor.GetEpoch() != f.catalog.State().Cluster().GetEpoch() {
		seq = 0 // its place is in another history
	}
	if seq == s.seq && r.Ready == s.ready && len(r.Incomplete)+len(r.Complete) == 0 {
		return false
	}
	s.seq = seq
	incomplete, complete := contentIDs(r.Incomplete), contentIDs(r.Complete)
	for _, id := range incomplete {
		s.incomplete[id] = struct{}{}
	}
	for _, id := range complete {
		delete(s.incomplete, id)
	}
	if s.role == cluster.Node {
		f.scheduler.SetProgress(s.id, seq, incomplete, complete)
	}
	if r.Ready && !s.ready {
		s.ready = true
		f.planner.Ready(s.id, now)
		if f.term != 0 && s.id != f.self {
			f.log.Info("member is up", "member", s.name())
		}
	}
	return true
}

func contentIDs(numbers []uint64) []cluster.ContentID {
	ids := make([]cluster.ContentID, len(numbers))
	for i, n := range numbers {
		ids[i] = cluster.ContentID(n)
	}
	return ids
}
