package consensus

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/wire"
)

const (
	rpcTimeout  = 10 * time.Second
	pooledConns = 3 // to each peer: for heartbeats, entries and announcements

	// longestRetry is the step of wire.Backoff, 400 ms, at which retries level off.
	longestRetry = 3
)

// transport is raft's network transport, changed where raft would be slow or unsafe.
type transport struct {
	*raft.NetworkTransport
	ctx        context.Context
	raft       atomic.Pointer[raft.Raft] // set once raft has started
	announcers sync.WaitGroup

	incoming    chan raft.RPC
	firstCommit atomic.Uint64 // the first commit index that a leader has sent

	mu        sync.Mutex
	followers map[cluster.MemberID]*progress
}

func newTransport(ctx context.Context, cfg Config, logger hclog.Logger) *transport {
	return &transport{
		ctx:       ctx,
		incoming:  make(chan raft.RPC),
		followers: make(map[cluster.MemberID]*progress),
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream:                  streams{ctx: ctx, cfg: cfg},
			Logger:                  logger,
			MaxPool:                 pooledConns,
			MaxRPCsInFlight:         1, // A pipeline would bypass AppendEntries below.
			Timeout:                 rpcTimeout,
			MsgpackUseNewTimeFormat: true,
		}),
	}
}

// Close must follow the end of t.ctx.
func (t *transport) Close() error {
	t.mu.Lock() // An announcer starts only under the lock, and before ctx ends.
	clear(t.followers)
	t.mu.Unlock()
	t.announcers.Wait()
	return t.NetworkTransport.Close()
}

// SetHeartbeatHandler declines the fast path, on which a heartbeat changes the
// term while raft's main loop is acting on the old one.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntries keeps trying while the follower is wanted. Told of the
// failures, raft would back off, and leave a follower that returns waiting for
// up to 10 s. Heartbeats do fail, so raft still knows who is down.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	member := cluster.MemberID(id)
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	for attempt := 0; ; attempt++ {
		err := t.NetworkTransport.AppendEntries(id, target, req, resp)
		if err == nil {
			if resp.Success && !heartbeat {
				t.record(member, req)
			}
			return nil
		}
		t.forget(member)
		if heartbeat || wire.Sleep(t.ctx, wire.Backoff(min(attempt, longestRetry))) != nil {
			return err
		}
		if r, ok := t.leading(req.Term); !ok || !inGroup(r, member) {
			return err
		}
	}
}

// RequestPreVote asks again after a refusal, by when the peer has noticed the
// leader's silence too. Otherwise a peer with a shorter log, which cannot win,
// would cost the group a whole election timeout.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	err := t.preVote(id, target, req, resp)
	if err != nil || resp.Granted || resp.Term > req.Term {
		return err
	}
	if err := wire.Sleep(t.ctx, stagger+stagger/4); err != nil {
		return err
	}
	return t.preVote(id, target, req, resp)
}

// preVote gets past the pooled connections to a peer that has since restarted.
func (t *transport) preVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) (err error) {
	for range pooledConns + 1 {
		if err = t.NetworkTransport.RequestPreVote(id, target, req, resp); err == nil {
			break
		}
	}
	return err
}

// leading returns raft if this member leads in term.
func (t *transport) leading(term uint64) (*raft.Raft, bool) {
	r := t.raft.Load()
	return r, r != nil && t.ctx.Err() == nil && leads(r, term)
}
