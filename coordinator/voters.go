package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"spate/coordinator/consensus"
	"spate/coordinator/fleet"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/proto/pb"
)

const (
	voterRetry = 50 * time.Millisecond
	// catchUpWait is how long commits are held back for a coordinator that is
	// nearly caught up.
	catchUpWait = 2 * time.Second
)

// keepVoters makes raft's members follow the catalog's coordinators.
func (c *coordinator) keepVoters(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.Catalog.MembersChanged()
		var retry <-chan time.Time
		for _, m := range c.Catalog.State().Coordinators() {
			settled, err := c.stepVoter(ctx, m)
			if err != nil && ctx.Err() == nil {
				c.Log.Warn("cannot change raft's members yet", "member", m.Profile.Name, "err", err)
				retry = time.After(choreRetry)
			} else if !settled && retry == nil {
				retry = time.After(voterRetry)
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
}

// stepVoter takes m one step towards being a voter, or towards being gone.
func (c *coordinator) stepVoter(ctx context.Context, m *pb.Member) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	id, servers, voters := cluster.MemberID(m.Id), c.raft.Servers(), c.voters()
	listed := slices.ContainsFunc(servers, func(s consensus.Server) bool { return s.ID == id })
	votes := slices.Contains(voters, id)
	switch {
	case m.Leaving && !listed:
		_, err := c.propose(ctx, &pb.Command{Op: &pb.Command_Leave{Leave: &pb.Leave{Id: m.Id}}})
		return err == nil, err
	case m.Leaving && !votes:
		return false, c.raft.Remove(ctx, id)
	case m.Leaving:
		rest := slices.DeleteFunc(voters, func(v cluster.MemberID) bool { return v == id })
		return false, c.changeVoters(ctx, rest, nil, func() error { return c.raft.Remove(ctx, id) })
	case !listed:
		return false, c.raft.AddLearner(ctx, id)
	case !votes:
		return false, c.changeVoters(ctx, append(voters, id), []cluster.MemberID{id}, func() error { return c.raft.Promote(ctx, id) })
	}
	return true, nil
}

// changeVoters calls change if a majority of the next voters, and each of the
// newcomers, hold every version. Otherwise coordinators could leave one by one
// until too few had a chunk.
func (c *coordinator) changeVoters(ctx context.Context, next, newcomers []cluster.MemberID, change func() error) error {
	caughtUp := func(s *catalog.State, seq cluster.Seq) bool {
		holds := func(m fleet.Member) bool {
			return m.HoldsAll(seq, func(id cluster.ContentID) bool { u := s.Upload(id); return u != nil && !u.Done })
		}
		return c.fleet.Count(next, holds) >= majority(next) && c.fleet.Count(newcomers, holds) == len(newcomers)
	}
	// A first look, at whatever they have got to, spares commits the wait.
	if !caughtUp(c.Catalog.State(), 1) {
		return nil
	}
	c.voting.Lock()
	defer c.voting.Unlock()
	s := c.Catalog.State()
	wait, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	if !c.fleet.Await(wait, func() bool { return caughtUp(s, s.Seq()) }) {
		return errors.New("the coordinators have not caught up")
	}
	return change()
}
