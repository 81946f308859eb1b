package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/coordinator/consensus"
	"spate/coordinator/fleet"
	"spate/coordinator/fsm"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/units"
	"spate/proto/pb"
)

const (
	maxEntry     = 256 << 10
	applyTimeout = 10 * time.Second
	// copyPatience is how long a write waits for coordinators that cannot take
	// a copy, because they are down or full, before it says so.
	copyPatience = 6 * time.Second
)

// propose commits a command in the caller's name.
func (c *coordinator) propose(ctx context.Context, cmd *pb.Command) (fsm.Result, error) {
	if err := context.Cause(ctx); err != nil {
		return fsm.Result{}, err
	}
	if who := callerOf(ctx); who.token != nil {
		cmd.Actor = who.token.Id
	}
	cmd.Time = timestamppb.Now()
	entry, err := proto.Marshal(cmd)
	if err != nil {
		return fsm.Result{}, err
	}
	if len(entry) > maxEntry {
		return fsm.Result{}, status.Errorf(codes.InvalidArgument, "the request has %d bytes; the limit is %d", len(entry), maxEntry)
	}
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	response, err := c.raft.Apply(ctx, entry)
	if errors.Is(err, consensus.ErrNotLeader) || errors.Is(err, consensus.ErrUncertain) {
		return fsm.Result{}, c.notLeader()
	} else if err != nil {
		return fsm.Result{}, err
	}
	result, _ := response.(fsm.Result)
	if e := result.Event; e != nil {
		c.Log.Info("changed", "seq", e.Seq, "kind", e.Kind.String(), "subject", e.Subject, "version", e.Version,
			"actor", e.Actor, "request", callerOf(ctx).request)
	}
	return result, result.Err
}

// change commits a user's command at most once, and waits for the servers to
// have it.
func (c *coordinator) change(ctx context.Context, cmd *pb.Command) (*pb.Outcome, error) {
	event, err := c.proposeOnce(ctx, cmd)
	if err != nil {
		return nil, err
	}
	return c.outcome(ctx, event), nil
}

func (c *coordinator) proposeOnce(ctx context.Context, cmd *pb.Command) (*pb.Event, error) {
	cmd.RequestKey = callerOf(ctx).key()
	result, err := c.propose(ctx, cmd)
	return result.Event, err
}

// repeated returns the outcome of the caller's request, if it has had one. It
// comes before any check that the first success would now fail.
func (c *coordinator) repeated(ctx context.Context) *pb.Outcome {
	if event := c.Catalog.State().Outcome(callerOf(ctx).key()); event != nil {
		return c.outcome(ctx, event)
	}
	return nil
}

func (c *coordinator) outcome(ctx context.Context, event *pb.Event) *pb.Outcome {
	out := &pb.Outcome{Event: event, BaseUrl: c.baseURL()}
	if event.GetVersion() != 0 {
		s, n := c.Catalog.State(), name.Path(event.Subject)
		out.Version, out.Private = summary(s.Version(n, cluster.Version(event.Version))), s.Release(n).GetPrivate()
	}
	out.Unconfirmed = c.fleet.Confirm(ctx, cluster.Seq(event.GetSeq()))
	return out
}

// summary is v without its manifest.
func summary(v *pb.Version) *pb.Version {
	if v = proto.CloneOf(v); v != nil {
		v.Content.Inline, v.Content.Chunks = nil, nil
	}
	return v
}

func (c *coordinator) voters() (ids []cluster.MemberID) {
	for _, s := range c.raft.Servers() {
		if s.Voter {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

func majority(ids []cluster.MemberID) int { return len(ids)/2 + 1 }

// awaitMajority waits until copies, given the voters, counts a majority of
// them. It gives up when too few are able to take a copy.
func (c *coordinator) awaitMajority(ctx context.Context, copies func([]cluster.MemberID) int) error {
	var short error
	ableAt := time.Now()
	reached := c.fleet.Await(ctx, func() bool {
		voters := c.voters()
		if copies(voters) >= majority(voters) {
			short = nil
			return true
		}
		if short = c.checkRoom(voters, 1); short == nil {
			ableAt = time.Now()
		}
		return time.Since(ableAt) > copyPatience
	})
	if !reached {
		return context.Cause(ctx)
	}
	return short
}

// checkRoom says why a majority of voters cannot take size more bytes, if so.
func (c *coordinator) checkRoom(voters []cluster.MemberID, size int64) error {
	need := majority(voters)
	if up := c.fleet.Count(voters, func(fleet.Member) bool { return true }); up < need {
		return status.Errorf(codes.Unavailable, "no quorum: %d of %d coordinators are connected", up, len(voters))
	}
	var most int64
	var failing string
	fit := c.fleet.Count(voters, func(m fleet.Member) bool {
		room := m.Load().GetRoom()
		if room < size || m.Load().GetTrouble() != "" {
			if most = max(most, room); room >= chunk.MaxSize {
				failing = cmp.Or(failing, m.Load().GetTrouble())
			}
			return false
		}
		return true
	})
	if fit >= need {
		return nil
	}
	if failing != "" {
		return status.Errorf(codes.FailedPrecondition, "too few coordinators have working disks; one %s", failing)
	}
	what := "are full"
	if size > 1 {
		what = fmt.Sprintf("have room for %s, and this put needs at least %s", units.Size(most), units.Size(size))
	}
	return status.Errorf(codes.ResourceExhausted, "no room: the coordinators' disks %s; add space, or free some with `spate rm --purge`", what)
}

// whenCopied proposes cmd once a majority of the voters hold all of id, which
// the catalog had by seq. The voters do not change in between.
func (c *coordinator) whenCopied(ctx context.Context, id cluster.ContentID, seq cluster.Seq, cmd *pb.Command) (*pb.Event, error) {
	copies := func(voters []cluster.MemberID) int {
		return c.fleet.Count(voters, func(m fleet.Member) bool { return m.Holds(id, seq) })
	}
	for {
		if err := c.awaitMajority(ctx, copies); err != nil {
			return nil, err
		}
		c.voting.RLock()
		if voters := c.voters(); copies(voters) >= majority(voters) {
			defer c.voting.RUnlock()
			return c.proposeOnce(ctx, cmd)
		}
		c.voting.RUnlock()
	}
}
