package coordinator

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/token"
	"spate/proto/pb"
)

const (
	joinTokenTTL = 24 * time.Hour
	// leaveWait is how long `member rm` waits for a coordinator to be gone.
	leaveWait = 20 * time.Second
)

// adminAPI is what admins call.
type adminAPI struct {
	pb.UnimplementedAdminServer
	*coordinator
}

func (a adminAPI) Drain(ctx context.Context, r *pb.DrainRequest) (*pb.Outcome, error) {
	return a.change(ctx, &pb.Command{Op: &pb.Command_Drain{Drain: r}})
}

func (a adminAPI) RemoveMember(ctx context.Context, r *pb.RemoveMemberRequest) (*pb.Outcome, error) {
	event := a.Catalog.State().Outcome(callerOf(ctx).key())
	if event == nil {
		m := a.Catalog.State().MemberNamed(r.Name)
		if m == nil {
			return nil, fsm.NoMember(r.Name)
		}
		leave := &pb.Leave{Id: m.Id, Mark: cluster.Role(m.Role) == cluster.Coordinator}
		var err error
		if event, err = a.proposeOnce(ctx, &pb.Command{Op: &pb.Command_Leave{Leave: leave}}); err != nil {
			return nil, err
		}
	}
	wait, cancel := context.WithTimeout(ctx, leaveWait)
	defer cancel()
	if err := a.Catalog.Until(wait, func(s *catalog.State) bool { return s.Removed(cluster.MemberID(event.Detail)) }); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition,
			"%q will be removed once a majority of the other coordinators are up and hold everything; `spate member ls` shows how far they are", r.Name)
	}
	return a.outcome(ctx, &pb.Event{Seq: uint64(a.Catalog.State().Seq()), Time: event.Time, Kind: event.Kind, Actor: event.Actor, Subject: event.Subject}), nil
}

// CreateToken has no request key: a repeat could not tell the first one's
// secret, and a token whose secret nobody has opens nothing.
func (a adminAPI) CreateToken(ctx context.Context, r *pb.CreateTokenRequest) (*pb.CreateTokenResponse, error) {
	role, err1 := cluster.ParseRole(r.Role)
	prefix, err2 := name.ParsePrefix(r.Prefix)
	if err := errors.Join(err1, err2); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if prefix != "" && role != cluster.Publisher {
		return nil, status.Error(codes.InvalidArgument, "only a publisher's token can have a prefix")
	}
	t := token.New(a.Catalog.State().Addresses(), a.Identity.Fingerprint())
	record := &pb.Token{Id: string(t.ID), Hash: t.Hash(), Role: string(role), Prefix: string(prefix), CreatedAt: timestamppb.Now()}
	ttl := r.Ttl.AsDuration()
	if r.Ttl == nil && role.Joins() {
		ttl = joinTokenTTL
	}
	if ttl != 0 {
		record.ExpiresAt = timestamppb.New(time.Now().Add(ttl))
	}
	if _, err := a.propose(ctx, &pb.Command{Op: &pb.Command_CreateToken{CreateToken: record}}); err != nil {
		return nil, err
	}
	return &pb.CreateTokenResponse{Token: t.Encode(), Record: withoutHash(record)}, nil
}

func withoutHash(t *pb.Token) *pb.Token {
	t = proto.CloneOf(t)
	t.Hash = nil
	return t
}

// validTokens lists the tokens that still open something, oldest first.
func validTokens(s *catalog.State) (tokens []*pb.Token) {
	for t := range s.Tokens() {
		if checkToken(t) == nil {
			tokens = append(tokens, withoutHash(t))
		}
	}
	slices.SortFunc(tokens, func(a, b *pb.Token) int { return a.CreatedAt.AsTime().Compare(b.CreatedAt.AsTime()) })
	return tokens
}

func (a adminAPI) ListTokens(context.Context, *emptypb.Empty) (*pb.ListTokensResponse, error) {
	return &pb.ListTokensResponse{Tokens: validTokens(a.Catalog.State())}, nil
}

func (a adminAPI) RevokeToken(ctx context.Context, r *pb.RevokeTokenRequest) (*pb.Outcome, error) {
	return a.change(ctx, &pb.Command{Op: &pb.Command_RevokeToken{RevokeToken: r}})
}

func (a adminAPI) GetConfig(context.Context, *emptypb.Empty) (*pb.ConfigResponse, error) {
	return &pb.ConfigResponse{Settings: a.Catalog.State().SettingList()}, nil
}

func (a adminAPI) SetConfig(ctx context.Context, r *pb.Setting) (*pb.Outcome, error) {
	return a.change(ctx, &pb.Command{Op: &pb.Command_Set{Set: r}})
}

func (a adminAPI) SetRoute(ctx context.Context, r *pb.SetRouteRequest) (*pb.Outcome, error) {
	return a.change(ctx, &pb.Command{Op: &pb.Command_SetRoute{SetRoute: r}})
}

func (a adminAPI) ListRoutes(context.Context, *emptypb.Empty) (*pb.ListRoutesResponse, error) {
	return &pb.ListRoutesResponse{Routes: slices.Collect(a.Catalog.State().Routes())}, nil
}
