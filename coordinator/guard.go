package coordinator

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

// rolesFor lists the tokens that may call a method. With none, the caller
// needs a member's certificate instead.
func rolesFor(method string) []cluster.Role {
	switch {
	case method == pb.Membership_Join_FullMethodName:
		return []cluster.Role{cluster.Node, cluster.Coordinator}
	case method == pb.Publisher_Whoami_FullMethodName:
		return []cluster.Role{cluster.Publisher, cluster.Admin, cluster.Node, cluster.Coordinator}
	case strings.HasPrefix(method, "/"+pb.Membership_ServiceDesc.ServiceName+"/"):
		return nil
	case strings.HasPrefix(method, "/"+pb.Publisher_ServiceDesc.ServiceName+"/"):
		return []cluster.Role{cluster.Publisher, cluster.Admin}
	}
	return []cluster.Role{cluster.Admin}
}

// caller is the holder of a valid token.
type caller struct {
	token   *pb.Token
	request string
}

type callerKey struct{}

// callerOf returns the zero caller for the cluster's own work.
func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
}

// key identifies the request among all callers' requests.
func (who caller) key() string {
	if who.token == nil {
		return ""
	}
	return who.token.Id + "/" + who.request
}

func (who caller) prefix() name.Path { return name.Path(who.token.Prefix) }

// may refuses a name outside the token's prefix.
func (who caller) may(n name.Path) error {
	if !n.Within(who.prefix()) {
		return status.Errorf(codes.PermissionDenied, "this token is limited to %s/, and %q is outside that", who.prefix(), n)
	}
	return nil
}

// path checks a name that the caller gave.
func (who caller) path(raw string) (name.Path, error) {
	n, err := name.Parse(raw)
	if err != nil {
		return "", status.Error(codes.InvalidArgument, err.Error())
	}
	return n, who.may(n)
}

func (c *coordinator) guardUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	err = c.guard(ctx, info.FullMethod, func(ctx context.Context) error {
		resp, err = handler(ctx, req)
		return err
	})
	return resp, err
}

func (c *coordinator) guardStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return c.guard(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(srv, guardedStream{stream, ctx})
	})
}

type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s guardedStream) Context() context.Context { return s.ctx }

// guard admits a call, and ends its context when the right to make it ends:
// with the token, the membership, or this coordinator's leadership.
func (c *coordinator) guard(ctx context.Context, method string, handle func(context.Context) error) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	check := func(s *catalog.State) error { return checkMember(ctx, s, method) }
	if roles := rolesFor(method); roles != nil {
		reign, err := c.mustLead(ctx, method)
		if err != nil {
			return err
		}
		if reign != nil {
			defer context.AfterFunc(reign.ctx, func() { cancel(c.notLeader()) })()
		}
		who, err := authenticate(ctx, c.Catalog.State(), roles)
		if err != nil {
			return err
		}
		if err := c.checkNotRewound(ctx, method); err != nil {
			return err
		}
		ctx = context.WithValue(ctx, callerKey{}, who)
		check = func(s *catalog.State) error { return checkToken(s.Token(who.token.Id)) }
		if at := who.token.ExpiresAt; at != nil {
			defer time.AfterFunc(time.Until(at.AsTime()), func() { cancel(errExpired(who.token)) }).Stop()
		}
	} else if err := check(c.Catalog.State()); err != nil {
		return err
	}
	if method != pb.Admin_RevokeToken_FullMethodName { // a token may revoke itself
		watcher.Go(func() {
			if c.Catalog.Until(ctx, func(s *catalog.State) bool { return check(s) != nil }) == nil {
				cancel(check(c.Catalog.State()))
			}
		})
	}
	err := handle(ctx)
	if _, isStatus := status.FromError(context.Cause(ctx)); err != nil && ctx.Err() != nil && isStatus {
		return context.Cause(ctx)
	}
	return err
}

// mustLead returns this coordinator's reign, or nil for a read that may be
// answered without one.
func (c *coordinator) mustLead(ctx context.Context, method string) (*reign, error) {
	isRead := client.IsRead(method)
	if isRead && header(ctx, client.StaleHeader) != "" && c.Catalog.State().Cluster() != nil {
		return nil, nil
	}
	r := c.reign.Load()
	// A write finds out by being committed. Whoami is how clients see that a
	// server is alive, so it waits for nothing.
	if r == nil || isRead && method != pb.Publisher_Whoami_FullMethodName && c.raft.Verify(ctx) != nil {
		return nil, c.notLeader()
	}
	return r, nil
}

func (c *coordinator) notLeader() error {
	detail := &pb.NotLeader{Addresses: c.Catalog.State().Addresses()}
	why := "the coordinators have no leader: a majority of them must be up and reach each other"
	if id, ok := c.raft.Leader(); ok && id != c.Identity.ID() {
		detail.LeaderAddress, _ = c.address(id)
		why = "the leader is at " + detail.LeaderAddress
	}
	s, err := status.New(codes.Unavailable, why).WithDetails(detail)
	if err != nil {
		return err
	}
	return s.Err()
}

func header(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

var requestForm = regexp.MustCompile(`^[\w-]{1,64}$`)

func authenticate(ctx context.Context, s *catalog.State, roles []cluster.Role) (caller, error) {
	encoded := header(ctx, client.TokenHeader)
	if encoded == "" {
		return caller{}, status.Error(codes.Unauthenticated, "no token was given: use --token, SPATE_TOKEN or `spate login`")
	}
	t, err := token.Parse(encoded)
	if err != nil {
		return caller{}, status.Error(codes.Unauthenticated, err.Error())
	}
	who := caller{token: s.Token(string(t.ID)), request: header(ctx, client.RequestHeader)}
	if !t.Matches(who.token.GetHash()) {
		who.token = nil
	}
	if err := checkToken(who.token); err != nil {
		return caller{}, err
	}
	if !slices.Contains(roles, cluster.Role(who.token.Role)) {
		return caller{}, wrongRole(who.token, roles...)
	}
	if !requestForm.MatchString(who.request) {
		who.request = rand.Text()
	}
	return who, nil
}

func wrongRole(t *pb.Token, needed ...cluster.Role) error {
	names := make([]string, len(needed))
	for i, role := range needed {
		names[i] = string(role)
	}
	return status.Errorf(codes.PermissionDenied, "wrong role: this token has the role %s, and this needs the role %s", t.Role, strings.Join(names, " or "))
}

func checkToken(t *pb.Token) error {
	switch {
	case t == nil:
		return status.Error(codes.Unauthenticated, "wrong token: this cluster does not know it")
	case t.Revoked:
		return status.Errorf(codes.Unauthenticated, "token %s has been revoked", t.Id)
	case t.ExpiresAt != nil && !time.Now().Before(t.ExpiresAt.AsTime()):
		return errExpired(t)
	}
	return nil
}

func errExpired(t *pb.Token) error {
	return status.Errorf(codes.Unauthenticated, "token %s expired at %s", t.Id, t.ExpiresAt.AsTime().Format(time.RFC3339))
}

func checkMember(ctx context.Context, s *catalog.State, method string) error {
	peer, ok := wire.PeerFrom(ctx)
	switch {
	case !ok:
		return status.Error(codes.Unauthenticated, "only members of the cluster may call this")
	case s.Removed(peer.ID):
		return fsm.ErrRemoved
	case peer.Expired && method != pb.Membership_Renew_FullMethodName:
		return status.Error(codes.Unauthenticated, "this member's certificate has expired")
	}
	return nil
}
