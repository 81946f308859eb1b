package consensus

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/wire"
)

const (
	// silenceLimit is how long a leader and its followers bear not hearing from
	// each other. It has to outlast a slow fsync or a starved process.
	silenceLimit = 1500 * time.Millisecond

	// stagger spreads the followers' campaigns, so that votes seldom split.
	stagger = 400 * time.Millisecond

	handOverLimit = time.Second
	pollInterval  = 5 * time.Millisecond
)

// Lead runs work once for each spell of leadership, until ctx ends or the Node
// closes. When work starts, the FSM has applied every earlier term. Its context
// ends with the spell, and Lead waits for it to return.
func (n *Node) Lead(ctx context.Context, work func(ctx context.Context, term uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.running, cancel)()

	changed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changed, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.RaftState)
		return ok
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)

	for ctx.Err() == nil {
		if term := n.Term(); leads(n.raft, term) {
			n.serveSpell(ctx, term, changed, work)
		} else {
			awaitChange(ctx, changed)
		}
	}
}

func (n *Node) serveSpell(ctx context.Context, term uint64, changed <-chan raft.Observation, work func(context.Context, uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	var worker sync.WaitGroup
	worker.Go(func() {
		// A barrier is refused during a hand-over, which may then fail.
		for attempt := 0; n.barrier(ctx, term) != nil; attempt++ {
			if wire.Sleep(ctx, wire.Backoff(attempt)) != nil {
				return
			}
		}
		work(ctx, term)
	})
	for ctx.Err() == nil && leads(n.raft, term) {
		awaitChange(ctx, changed)
	}
	cancel()
	worker.Wait()
}

func awaitChange(ctx context.Context, changed <-chan raft.Observation) {
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

// leads reports whether r is the leader of term, which it has reached already.
func leads(r *raft.Raft, term uint64) bool {
	return r.State() == raft.Leader && r.CurrentTerm() == term
}

// watchLeader makes a follower campaign soon after silenceLimit, and a sole
// voter at once. Raft by itself looks so seldom that it may take three times
// the limit, which would force a limit too short for a busy machine.
func (n *Node) watchLeader() {
	if voters := n.voters(); len(voters) == 1 && voters[0] == n.id {
		n.checkSilence()
	}
	for wait := time.Duration(0); wire.Sleep(n.running, wait+rand.N(stagger)) == nil; {
		if wait = silenceLimit - time.Since(n.raft.LastContact()); wait <= 0 {
			n.checkSilence()
			wait = silenceLimit
		}
	}
}

// checkSilence has a follower check now how long its leader has been silent,
// which raft does whenever the heartbeat timeout is lowered.
func (n *Node) checkSilence() {
	if n.raft.State() != raft.Follower {
		return
	}
	usual := n.raft.ReloadableConfig()
	raised := usual
	raised.HeartbeatTimeout++
	raised.ElectionTimeout++
	_ = n.raft.ReloadConfig(raised) // Both are valid, since usual is in use.
	_ = n.raft.ReloadConfig(usual)
}

// HandOver tries to pass leadership to the reachable one of voters that has the
// longest log, and stays to vote for it.
func (n *Node) HandOver(voters []cluster.MemberID) {
	heir, ok := n.transport.furthest(voters, n.Term())
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(n.running, handOverLimit)
	defer cancel()
	err := n.await(ctx, func() raft.Future {
		return n.raft.LeadershipTransferToServer(raft.ServerID(heir), raft.ServerAddress(heir))
	})
	if errors.Is(err, ErrNotLeader) { // another caller's hand-over came first
		err = nil
	}
	for err == nil {
		if leader, ok := n.Leader(); ok && leader != n.id {
			return
		}
		err = wire.Sleep(ctx, pollInterval)
	}
}
