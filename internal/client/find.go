package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/wire"
)

// maxBackoffStep keeps the wait between probes under a second.
const maxBackoffStep = 4

// find returns the session of the coordinator most likely to lead, for one call
// of run. It asks all of them at once, and gives up at deadline.
func (s *servers) find(ctx context.Context, deadline time.Time) (*session, error) {
	search, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.life.Err() != nil:
			return nil, errClosed
		case ctx.Err() != nil:
			return nil, interrupted(ctx)
		case s.current != nil:
			s.current.calls.Add(1)
			return s.current, nil
		case search.Err() != nil:
			return nil, s.explain()
		}
		s.askAll()
		changed := s.changed.Next()
		s.mu.Unlock()
		select {
		case <-changed:
		case <-search.Done():
		}
		s.mu.Lock()
		if s.allForeign() {
			cancel()
		}
	}
}

// askAll has every server tried. Those that have failed start later, as do all
// but the one said to lead, so that the likely leader is not kept waiting.
func (s *servers) askAll() {
	for _, srv := range s.all {
		if srv.asking {
			continue
		}
		steps := srv.strikes
		if s.hint != "" && s.hint != srv.address {
			steps++
		}
		var delay time.Duration
		if steps > 0 {
			delay = wire.Backoff(min(steps-1, maxBackoffStep))
		}
		srv.asking = true
		s.workers.Go(func() { s.ask(srv, delay) })
	}
}

// ask probes srv after delay, and opens a session with it if it is the first
// to answer.
func (s *servers) ask(srv *server, delay time.Duration) {
	err := wire.Sleep(s.life, delay)
	if err == nil {
		err = s.probe(s.life, srv.calls)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	srv.asking, srv.answers = false, err == nil
	switch {
	case s.life.Err() != nil:
	case err != nil:
		s.blame(srv, err)
	case s.current == nil:
		in := &session{server: srv}
		in.ctx, in.end = context.WithCancelCause(s.life)
		s.current = in
		s.workers.Go(func() { s.watch(in) })
		s.changed.Send()
	}
}

func (s *servers) allForeign() bool {
	return !slices.ContainsFunc(s.all, func(srv *server) bool { return !wire.IsOtherCluster(srv.trouble) })
}

// explain says why no leader was found, from the most telling failure.
func (s *servers) explain() error {
	var busy, leaderless, misled, foreign error
	var failures []string
	for _, srv := range s.all {
		switch d := notLeader(srv.trouble); {
		case d.GetLeaderAddress() != "":
			misled = newError(codes.Unavailable, "cannot reach the leader at %s, which coordinator %s follows", d.LeaderAddress, srv.address)
		case d != nil:
			leaderless = newError(codes.Unavailable, "no quorum: coordinator %s has no leader, and a majority of coordinators must be up and connected to elect one", srv.address)
		case srv.answers && srv.trouble != nil:
			busy = plain(srv.trouble)
		case wire.IsOtherCluster(srv.trouble):
			foreign = newError(codes.Unavailable, "the coordinator at %s belongs to another cluster than this token", srv.address)
		default:
			failures = append(failures, srv.address+" ("+reason(srv.trouble)+")")
		}
	}
	if foreign != nil && s.allForeign() { // waiting would not help
		return newError(codes.Unauthenticated, "%v", foreign)
	}
	return cmp.Or(busy, leaderless, misled, foreign, newError(codes.Unavailable, "no coordinator can be reached: %s", strings.Join(failures, ", ")))
}

// reason is the innermost cause of a failure to connect, which gRPC has wrapped
// in several layers of text.
func reason(err error) string {
	message := status.Convert(err).Message()
	if err == nil || errors.Is(err, errSilent) {
		return "no answer"
	}
	if _, inner, ok := strings.Cut(message, "transport: "); ok {
		return strings.TrimPrefix(strings.TrimSuffix(inner, `"`), "Error while dialing: ")
	}
	return message
}
