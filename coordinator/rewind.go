package coordinator

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/proto/pb"
)

// checkNotRewound refuses a change while a node knows more of this epoch than
// the leader does, which means that the coordinators' directories were put back
// to an earlier state. Going on would reuse version numbers, and give the nodes
// changes that do not follow from their catalogs.
func (c *coordinator) checkNotRewound(ctx context.Context, method string) error {
	switch {
	case client.IsRead(method), method == pb.Publisher_Watch_FullMethodName, method == pb.Admin_Backup_FullMethodName:
		return nil
	case method == pb.Admin_RemoveMember_FullMethodName: // the way out if the node is wrong
		return nil
	case method != pb.Membership_Join_FullMethodName:
		c.fleet.Await(ctx, func() bool { return !c.fleet.WarmingUp() })
	}
	name, seq := c.furthestNode()
	if seq <= c.Catalog.State().Seq() {
		return nil
	}
	// The node may have heard from a faster follower, or from a newer leader. An
	// entry that changes nothing rules out both.
	if _, err := c.propose(ctx, &pb.Command{Op: &pb.Command_Collect{Collect: new(pb.Collect)}}); err != nil {
		return err
	}
	if here := c.Catalog.State().Seq(); seq > here {
		return status.Errorf(codes.FailedPrecondition, "node %q has seen change %d, and the coordinators only %d, so their data is an old copy: "+
			"stop them, run `spate recover` on one, and start it", name, seq, here)
	}
	return nil
}

// furthestNode finds the connected node whose catalog has got the furthest.
func (c *coordinator) furthestNode() (name string, furthest cluster.Seq) {
	for m := range c.Catalog.State().Members() {
		if seq, _ := c.fleet.Seq(cluster.MemberID(m.Id)); seq > furthest && cluster.Role(m.Role) == cluster.Node {
			name, furthest = m.Profile.Name, seq
		}
	}
	return name, furthest
}
