package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/notify"
	"spate/internal/pki"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

// maxServers bounds the addresses that a client learns.
const maxServers = 64

var errSilent = newError(codes.Unavailable, "the coordinator has stopped answering")

// servers is what a client knows of the coordinators.
type servers struct {
	token   token.Token
	timing  timing
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	changed notify.Broadcast

	mu      sync.Mutex
	all     []*server
	current *session // nil while the leader is being looked for
	hint    string   // the leader, by a follower's latest word
}

// server is one address of a coordinator.
type server struct {
	address string
	calls   *grpc.ClientConn
	probes  *grpc.ClientConn // apart, so that a probe never queues behind a chunk

	// Guarded by servers.mu.
	asking  bool  // a goroutine is trying it
	answers bool  // its latest probe succeeded
	strikes int   // failures since it last served a call
	trouble error // the latest of them
}

func newServers(t token.Token, times timing) *servers {
	s := &servers{token: t, timing: times}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.learn(t.Addresses...)
	return s
}

func (s *servers) close() {
	s.mu.Lock()
	s.end(errClosed)
	all := s.all
	s.mu.Unlock()
	s.workers.Wait()
	for _, srv := range all {
		srv.calls.Close()
		srv.probes.Close()
	}
}

// learn adds addresses. s.mu must be held.
func (s *servers) learn(addresses ...string) {
	for _, address := range addresses {
		known := slices.ContainsFunc(s.all, func(srv *server) bool { return srv.address == address })
		if known || address == "" || len(s.all) == maxServers || s.life.Err() != nil {
			continue
		}
		srv := &server{address: address, calls: s.dial(address), probes: s.dial(address)}
		s.all = append(s.all, srv)
	}
}

func (s *servers) dial(address string) *grpc.ClientConn {
	// Nothing connects yet, and any address makes a valid target.
	conn, _ := wire.DialGRPC(address, pki.PinnedConfig(s.token.CA), grpc.WithPerRPCCredentials(bearer(s.token.Encode())))
	return conn
}

// probe asks whether a server is there, and learns the addresses it knows. Any
// answer that a call could not improve on by going elsewhere counts as yes.
func (s *servers) probe(ctx context.Context, conn *grpc.ClientConn) error {
	ctx, cancel := context.WithTimeout(ctx, s.timing.silence)
	defer cancel()
	who, err := pb.NewPublisherClient(conn).Whoami(ctx, &emptypb.Empty{})
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		return errSilent
	case transient(err):
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.learn(who.GetAddresses()...)
	return nil
}

// blame records a failure of srv, and takes its directions. s.mu must be held.
func (s *servers) blame(srv *server, err error) {
	srv.strikes++
	srv.trouble = err
	srv.answers = srv.answers && !errors.Is(err, errSilent)
	if d := notLeader(err); d != nil {
		s.hint = d.LeaderAddress
		s.learn(d.LeaderAddress)
		s.learn(d.Addresses...)
	}
	s.changed.Send()
}

// trust records that a session's server has served a call.
func (s *servers) trust(in *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.server.strikes, in.server.trouble = 0, nil
}

// drop sends later calls elsewhere, because one in this session failed with err.
// Calls that still run in it go on.
func (s *servers) drop(in *session, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == in {
		s.current = nil
		s.blame(in.server, err)
	}
}
