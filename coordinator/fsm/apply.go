// Package fsm has the rules by which the catalog changes. Decide is a pure
// function of a catalog and a command, and Machine runs it under raft.
package fsm

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/proto/pb"
)

// keptEvents is how far back `watch` can resume, and how long a request can be
// repeated safely.
const keptEvents = 10_000

// Result is what a command came to. Err is a gRPC status for the user.
type Result struct {
	Event  *pb.Event
	Upload *pb.Upload
	Err    error
}

// Decide returns the change that cmd makes to s, or nil if it makes none.
func Decide(s *catalog.State, cmd *pb.Command) (*pb.Change, Result) {
	if earlier := s.Outcome(cmd.RequestKey); earlier != nil {
		return nil, Result{Event: earlier}
	}
	t := &txn{Edit: s.Edit(), cmd: cmd, now: cmd.Time.AsTime()}
	if err := t.run(); err != nil {
		return nil, Result{Err: err}
	}
	return t.Change(), t.result
}

// txn is one command being applied.
type txn struct {
	*catalog.Edit
	cmd    *pb.Command
	now    time.Time
	result Result
}

func (t *txn) run() error {
	if found := t.cmd.GetFound(); found != nil {
		return t.found(found)
	}
	if t.Cluster() == nil {
		return status.Error(codes.Unavailable, "the cluster is still being founded")
	}
	switch op := t.cmd.Op.(type) {
	case *pb.Command_Join:
		return t.join(op.Join)
	case *pb.Command_SetProfile:
		return t.setProfile(op.SetProfile)
	case *pb.Command_Drain:
		return t.drain(op.Drain)
	case *pb.Command_Leave:
		return t.leave(op.Leave)
	case *pb.Command_CreateToken:
		return t.createToken(op.CreateToken)
	case *pb.Command_RevokeToken:
		return t.revokeToken(op.RevokeToken.Id)
	case *pb.Command_Set:
		return t.set(op.Set)
	case *pb.Command_SetRoute:
		return t.setRoute(op.SetRoute)
	case *pb.Command_Begin:
		return t.begin(op.Begin)
	case *pb.Command_AddChunks:
		return t.addChunks(op.AddChunks)
	case *pb.Command_Seal:
		return t.seal(op.Seal)
	case *pb.Command_SetIdle:
		return t.setIdle(op.SetIdle)
	case *pb.Command_Commit:
		return t.commit(op.Commit)
	case *pb.Command_Promote:
		return t.promote(op.Promote)
	case *pb.Command_Rollback:
		return t.rollback(op.Rollback)
	case *pb.Command_Remove:
		return t.remove(op.Remove)
	case *pb.Command_Collect:
		return t.collect(op.Collect)
	case *pb.Command_ImportIp:
		return t.importIP(op.ImportIp)
	case *pb.Command_RemoveIp:
		return t.removeIP(op.RemoveIp.Name)
	}
	return status.Error(codes.Unimplemented, "this version of Spate does not know the command")
}

func (t *txn) stamp() *timestamppb.Timestamp { return t.cmd.Time }

// record notes who changed what. A command records at most one event.
func (t *txn) record(e *pb.Event) {
	e.Seq, e.Time, e.Actor, e.RequestKey = uint64(t.Seq()), t.stamp(), t.cmd.Actor, t.cmd.RequestKey
	t.result.Event = e
	t.Put(e)
	if e.RequestKey != "" {
		t.Put(outcome(e))
	}
	c := proto.CloneOf(t.Cluster())
	c.Landmark = &pb.Landmark{Seq: e.Seq, Time: e.Time}
	if c.Events < keptEvents {
		c.Events++
	} else {
		oldest := t.oldestEvent()
		t.Delete(oldest)
		t.Delete(outcome(oldest))
		c.ForgottenSeq = oldest.Seq
	}
	t.Put(c)
}

func (t *txn) oldestEvent() *pb.Event {
	for e := range t.Events(0) {
		return e
	}
	return nil
}

func outcome(e *pb.Event) *pb.Record { return &pb.Record{Kind: &pb.Record_Outcome{Outcome: e}} }

// amend stores a copy of record that change has modified, and returns it.
func amend[M proto.Message](t *txn, record M, change func(M)) M {
	record = proto.CloneOf(record)
	change(record)
	t.Put(record)
	return record
}

func refuse(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

func notFound(format string, args ...any) error {
	return status.Errorf(codes.NotFound, format, args...)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
