package client

import (
	"context"
	"sync/atomic"

	"spate/internal/wire"
)

// session is a spell of sending calls to one server.
type session struct {
	server *server
	ctx    context.Context // ends when the server has gone silent or been deposed
	end    context.CancelCauseFunc
	calls  atomic.Int32 // running
}

// run calls do, and interrupts it if the session ends.
func (in *session) run(ctx context.Context, do func(context.Context) error) error {
	defer in.calls.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(in.ctx, cancel)()
	err := do(ctx)
	if transient(err) && in.ctx.Err() != nil {
		return context.Cause(in.ctx)
	}
	return err
}

// watch probes a session's server while calls wait for it. TCP takes far too
// long to notice a frozen process or a cut link, and a deadline on the call
// would punish a slow link or a long job.
func (s *servers) watch(in *session) {
	defer in.end(nil)
	for wire.Sleep(in.ctx, s.timing.probeEvery) == nil {
		s.mu.Lock()
		dropped, idle := s.current != in, in.calls.Load() == 0
		s.mu.Unlock()
		if idle && dropped {
			return
		}
		if idle {
			continue
		}
		if err := s.check(in); err != nil {
			s.drop(in, err)
			in.end(err)
		}
	}
}

// check fails if a session's server no longer leads, or fails every probe
// for the time of silence. One that refuses connections may still be finishing
// its calls.
func (s *servers) check(in *session) error {
	ctx, cancel := context.WithTimeout(in.ctx, s.timing.silence)
	defer cancel()
	for {
		err := s.probe(ctx, in.server.probes)
		if err == nil || notLeader(err) != nil || wire.Sleep(ctx, s.timing.probeEvery) != nil {
			return err
		}
	}
}
