package transfer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"spate/internal/chunk"
	"spate/internal/notify"
)

var errUpstream = errors.New("the transfer that was bringing the chunk here failed")

// spool is a chunk that is arriving, as it is on the wire. One goroutine fills
// it, and any number pass it on.
type spool struct {
	buf      []byte // set before the first publish
	giveBack func()
	refs     atomic.Int32
	changed  notify.Broadcast

	mu    sync.Mutex
	state spoolState
}

type spoolState struct {
	size   int // 0 until the source has answered
	zstd   bool
	filled int
	ended  bool // nothing more will come
}

func (s *spool) current() spoolState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *spool) publish(change func(*spoolState)) {
	s.mu.Lock()
	change(&s.state)
	s.mu.Unlock()
	s.changed.Send()
}

// beyond waits until more than offset bytes have arrived.
func (s *spool) beyond(ctx context.Context, offset int) (state spoolState, err error) {
	err = s.changed.Until(ctx, func() bool {
		state = s.current()
		return state.filled > offset || state.ended
	})
	if err == nil && state.filled <= offset {
		err = errUpstream
	}
	return state, err
}

func (s *spool) release() {
	if s.refs.Add(-1) == 0 && s.buf != nil {
		s.giveBack()
	}
}

// announce offers a chunk that is about to arrive. Call end when it is over.
func (e *Exchange) announce(id chunk.ID) (s *spool, end func()) {
	s = new(spool)
	s.refs.Store(1)
	e.mu.Lock()
	e.spools[id] = append(e.spools[id], s)
	e.mu.Unlock()
	e.arrivals.Send()
	return s, func() {
		e.mu.Lock()
		if e.spools[id] = slices.DeleteFunc(e.spools[id], func(o *spool) bool { return o == s }); len(e.spools[id]) == 0 {
			delete(e.spools, id)
		}
		e.mu.Unlock()
		s.publish(func(state *spoolState) { state.ended = true })
		s.release()
	}
}

// arriving returns the newest spool of a chunk, to be released, or nil. A
// second transfer is ordered only because the first is too slow.
func (e *Exchange) arriving(id chunk.ID) *spool {
	e.mu.Lock()
	defer e.mu.Unlock()
	spools := e.spools[id]
	if len(spools) == 0 {
		return nil
	}
	s := spools[len(spools)-1]
	s.refs.Add(1)
	return s
}
