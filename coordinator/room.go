package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/coordinator/fleet"
	"spate/internal/cluster"
	"spate/proto/pb"
)

// sweepWait is how long the coordinators get to delete dropped uploads and
// report the room.
const sweepWait = 3 * time.Second

func isNoRoom(err error) bool { return status.Code(err) == codes.ResourceExhausted }

// shortOfRoom says why size more bytes do not fit, if they do not. They need
// room on a majority, and on the leader, which takes them first.
func (c *coordinator) shortOfRoom(size int64) error {
	for _, takers := range [][]cluster.MemberID{c.voters(), {c.Identity.ID()}} {
		if err := c.checkRoom(takers, size); isNoRoom(err) {
			return err
		}
	}
	return nil
}

// makeRoom passes err on, unless it refuses size bytes for lack of room or
// of a working disk, and something could be done about that. Then it has the
// client try again.
func (c *coordinator) makeRoom(ctx context.Context, size int64, err error) error {
	if (isNoRoom(err) || err != nil && c.Store.Failing() != "") && c.handOverForRoom(size) {
		return c.notLeader()
	}
	if !isNoRoom(err) {
		return err
	}
	// Room may come even with nothing to drop: another chunk of the same put may
	// have just dropped it, and the store counts a write twice while it runs.
	c.dropIdleUploads(ctx)
	wait, cancel := context.WithTimeout(ctx, sweepWait)
	defer cancel()
	if !c.fleet.Await(wait, func() bool { return c.Store.Usage().Room >= size+c.Store.Pending() && c.shortOfRoom(size) == nil }) {
		return err
	}
	return status.Error(codes.Unavailable, status.Convert(err).Message())
}

// handOverForRoom gives up the lead if a majority could take size bytes without
// this coordinator, and reports whether it did.
func (c *coordinator) handOverForRoom(size int64) bool {
	voters := c.voters()
	roomy := func(m fleet.Member) bool {
		return m.Load().GetRoom() >= size && m.Load() != nil && m.Load().Trouble == ""
	}
	heirs := slices.DeleteFunc(slices.Clone(voters), func(id cluster.MemberID) bool {
		return id == c.Identity.ID() || c.fleet.Count([]cluster.MemberID{id}, roomy) == 0
	})
	if len(heirs) < majority(voters) {
		return false
	}
	c.Log.Warn("handing leadership to a coordinator that has room")
	c.raft.HandOver(heirs)
	leader, _ := c.raft.Leader()
	return leader != c.Identity.ID()
}

// dropIdleUploads gives up what failed puts left for a later try. A put that
// filled the disks would otherwise keep all others out until it expired.
func (c *coordinator) dropIdleUploads(ctx context.Context) {
	var idle []uint64
	for u := range c.Catalog.State().Uploads() {
		if u.IdleAt != nil {
			idle = append(idle, u.Id)
		}
	}
	if len(idle) > 0 {
		c.try(ctx, "drop idle uploads", &pb.Command{Op: &pb.Command_Collect{Collect: &pb.Collect{Uploads: idle, Early: true}}})
	}
}
