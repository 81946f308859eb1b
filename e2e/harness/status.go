//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"

	"spate/internal/cluster"
	"spate/proto/pb"
)

// Status returns what `spate status` says.
func (c *Cluster) Status(ctx context.Context) (*pb.StatusResponse, error) {
	status := &pb.StatusResponse{}
	return status, c.CLI.JSON(ctx, status, "status")
}

// In returns the daemon's entry in a status, or nil if it has none. Of a wiped
// daemon's several entries, it prefers the one that is up.
func (d *Daemon) In(status *pb.StatusResponse) (found *pb.MemberStatus) {
	for _, m := range status.GetMembers() {
		if m.GetMember().GetProfile().GetAddress() == d.Address() && !found.GetUp() {
			found = m
		}
	}
	return found
}

// Leader waits until a running coordinator leads, and returns it.
func (c *Cluster) Leader(ctx context.Context) (leader *Daemon, err error) {
	err = c.UntilStatus(ctx, func(status *pb.StatusResponse) error {
		for _, leader = range c.Coordinators() {
			if leader.Running() && leader.In(status).GetLeader() {
				return nil
			}
		}
		return errors.New("no running coordinator leads")
	})
	return leader, err
}

// Settled waits until there is a leader, every running daemon is up and lacks
// nothing, and every running coordinator votes. No daemon may be frozen.
func (c *Cluster) Settled(ctx context.Context) error {
	return c.UntilStatus(ctx, func(status *pb.StatusResponse) error {
		if status.Leader == "" {
			return errors.New("there is no leader")
		}
		for _, d := range filter(c.Daemons(), (*Daemon).Running) {
			m := d.In(status)
			if !m.GetUp() || m.Incomplete > 0 || d.Role == cluster.Coordinator && !m.Voter {
				return fmt.Errorf("%s has not settled: %v", d.Name, m)
			}
		}
		return nil
	})
}

// UntilStatus waits until check accepts the cluster's status.
func (c *Cluster) UntilStatus(ctx context.Context, check func(*pb.StatusResponse) error) error {
	return Until(ctx, func() error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		return check(status)
	})
}
