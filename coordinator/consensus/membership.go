package consensus

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/wire"
)

// Server is a member of the raft group. One that does not vote is a learner.
type Server struct {
	ID    cluster.MemberID
	Voter bool
}

// Servers returns the newest membership in this member's log, committed or not.
func (n *Node) Servers() []Server { return serversOf(n.raft) }

// AddLearner starts sending the log to id. It does nothing to a server that is
// in the group already.
func (n *Node) AddLearner(ctx context.Context, id cluster.MemberID) error {
	if inGroup(n.raft, id) {
		return nil
	}
	return n.await(ctx, func() raft.Future { return n.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0) })
}

// Promote gives a learner the vote. It first waits until the learner has stored
// all that is committed, because a voter that lags can stall the group.
func (n *Node) Promote(ctx context.Context, id cluster.MemberID) error {
	term, committed := n.Term(), n.raft.CommitIndex()
	for {
		switch {
		case !leads(n.raft, term):
			return ErrNotLeader
		case !inGroup(n.raft, id):
			return fmt.Errorf("promote coordinator %s: it is not a learner", id)
		case slices.Contains(n.voters(), id):
			return nil
		case n.transport.holds(id, term, committed):
			return n.await(ctx, func() raft.Future { return n.raft.AddVoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0) })
		}
		if err := wire.Sleep(ctx, pollInterval); err != nil {
			return fmt.Errorf("promote coordinator %s: it has not caught up: %w", id, err)
		}
	}
}

// Remove takes id out of the group, if it is in it. A leader that removes
// itself steps down.
func (n *Node) Remove(ctx context.Context, id cluster.MemberID) error {
	if slices.Equal(n.voters(), []cluster.MemberID{id}) {
		return fmt.Errorf("remove coordinator %s: it is the only voter", id)
	}
	return n.await(ctx, func() raft.Future { return n.raft.RemoveServer(raft.ServerID(id), 0, 0) })
}

func (n *Node) voters() []cluster.MemberID {
	var ids []cluster.MemberID
	for _, s := range n.Servers() {
		if s.Voter {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

func serversOf(r *raft.Raft) []Server {
	var servers []Server
	for _, s := range r.GetConfiguration().Configuration().Servers { // This future is always ready.
		servers = append(servers, Server{ID: cluster.MemberID(s.ID), Voter: s.Suffrage == raft.Voter})
	}
	return servers
}

func inGroup(r *raft.Raft, id cluster.MemberID) bool {
	return slices.ContainsFunc(serversOf(r), func(s Server) bool { return s.ID == id })
}
