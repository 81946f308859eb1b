package fleet

import (
	"context"
	"net"
	"time"

	"spate/internal/wire"
)

const (
	probeEvery   = 2 * time.Second
	probeTimeout = 2500 * time.Millisecond
)

// probe watches a node's download port until ctx ends. A port that has never
// answered may only be firewalled from the coordinators, so it is believed to
// work; one that stops answering is not.
func (f *Fleet) probe(ctx context.Context, s *session) {
	dialer := net.Dialer{Timeout: probeTimeout}
	for everAnswered, down := false, false; ; {
		conn, err := dialer.DialContext(ctx, "tcp", s.hello.Profile.HttpAddress)
		if err == nil {
			everAnswered = true
			_ = conn.(*net.TCPConn).SetLinger(0) // leave no socket in TIME_WAIT
			_ = conn.Close()
		}
		if ctx.Err() == nil && down != (err != nil && everAnswered) {
			down = !down
			f.setPortDown(s, down)
		}
		if wire.Sleep(ctx, probeEvery) != nil {
			return
		}
	}
}

func (f *Fleet) setPortDown(s *session, down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sessions[s.id] == s {
		s.portDown = down
		f.scheduler.SetAnswering(s.id, !down)
		f.log.Info("a download port changed", "member", s.name(), "answering", !down)
	}
}
