package consensus

import (
	"strconv"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"spate/internal/wire"
)

// FSM is a state machine that is told when it is only going through history.
type FSM interface {
	raft.FSM
	// BeginReplay is called before anything is restored or applied.
	BeginReplay()
	// EndReplay is called, at least once, when the FSM has all that a leader
	// had committed as this member first heard from it, or when it leads.
	EndReplay()
}

// watchedFSM notes how far an FSM has got. Raft itself knows only what it has
// handed over.
type watchedFSM struct {
	FSM
	applied atomic.Uint64 // the index of the last command
}

func (f *watchedFSM) Apply(entry *raft.Log) any {
	defer f.applied.Store(entry.Index)
	return f.FSM.Apply(entry)
}

// Consumer implements raft.Transport.
func (t *transport) Consumer() <-chan raft.RPC { return t.incoming }

// passOn hands raft its requests, and notes the first commit index in them.
// Raft's own stops at the end of the local log, which on a new member is short.
func (t *transport) passOn() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case rpc := <-t.NetworkTransport.Consumer():
			if req, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
				t.firstCommit.CompareAndSwap(0, req.LeaderCommitIndex)
			}
			select {
			case <-t.ctx.Done():
			case t.incoming <- rpc:
			}
		}
	}
}

// watchReplay ends a follower's replay. A leader's ends with its barrier.
func (n *Node) watchReplay() {
	for n.settled.Load() == 0 && wire.Sleep(n.running, 4*pollInterval) == nil {
		if target := n.transport.firstCommit.Load(); target != 0 && n.hasApplied(target) {
			n.fsm.EndReplay()
			return
		}
	}
}

// hasApplied reports whether the FSM has every command up to index.
func (n *Node) hasApplied(index uint64) bool {
	if n.raft.AppliedIndex() < index {
		return false
	}
	snapshot, _ := strconv.ParseUint(n.raft.Stats()["last_snapshot_index"], 10, 64)
	for ; index > max(n.fsm.applied.Load(), snapshot); index-- {
		var entry raft.Log
		if n.storage.log.GetLog(index, &entry) != nil || entry.Type == raft.LogCommand {
			return false
		}
	}
	return true
}
