package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

var (
	// ErrNotLeader says that a change was surely not committed.
	ErrNotLeader = errors.New("this coordinator is not the leader")

	// ErrUncertain says that a change may have been committed, or may yet be.
	// It is wrapped together with its cause.
	ErrUncertain = errors.New("the change may or may not have been committed")
)

// Apply commits entry and returns the FSM's response to it. The caller must not
// change entry afterwards.
func (n *Node) Apply(ctx context.Context, entry []byte) (response any, err error) {
	if len(entry) > raft.SuggestedMaxDataSize {
		return nil, fmt.Errorf("a change of %d bytes is over raft's limit of %d", len(entry), raft.SuggestedMaxDataSize)
	}
	var future raft.ApplyFuture
	err = n.await(ctx, func() raft.Future {
		future = n.raft.Apply(entry, 0)
		return future
	})
	if err != nil {
		return nil, err
	}
	return future.Response(), nil
}

// Verify succeeds if this member leads and its FSM has every change that was
// acknowledged before the call, so that a read which follows is current. It
// fails with ErrNotLeader or with ctx's error.
func (n *Node) Verify(ctx context.Context) error {
	var err error
	term := n.Term()
	// VerifyLeader counts learners towards its quorum; a barrier does not.
	if n.settled.Load() != term || slices.ContainsFunc(n.Servers(), func(s Server) bool { return !s.Voter }) {
		err = n.barrier(ctx, term)
	} else {
		err = n.await(ctx, n.raft.VerifyLeader)
	}
	switch {
	case err == nil && n.Term() == term:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return ErrNotLeader
}

// barrier waits until the FSM has applied everything committed so far.
func (n *Node) barrier(ctx context.Context, term uint64) error {
	if err := n.await(ctx, func() raft.Future { return n.raft.Barrier(0) }); err != nil {
		return err
	}
	if !leads(n.raft, term) {
		return ErrNotLeader
	}
	n.fsm.EndReplay()
	n.settled.Store(term)
	return nil
}

// await submits a request to raft and waits for its outcome.
func (n *Node) await(ctx context.Context, submit func() raft.Future) error {
	if n.raft.State() != raft.Leader {
		return ErrNotLeader
	}
	if ctx.Err() != nil {
		return uncertain(ctx.Err())
	}
	// A future cannot be cancelled, and raft abandons those that its shutdown
	// overtakes, so nothing may wait for this goroutine.
	done := make(chan error, 1)
	go func() {
		err := submit().Error()
		n.transport.announce()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return uncertain(ctx.Err())
	case <-n.running.Done():
		return uncertain(raft.ErrRaftShutdown)
	case err := <-done:
		return classify(err)
	}
}

func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return ErrNotLeader
	}
	return uncertain(err)
}

func uncertain(cause error) error { return fmt.Errorf("%w: %w", ErrUncertain, cause) }
