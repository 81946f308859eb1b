package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/wire"
	"spate/proto/pb"
)

// changesPerItem keeps a feed message within gRPC's limit.
const changesPerItem = 64

// membershipAPI is what daemons call.
type membershipAPI struct {
	pb.UnimplementedMembershipServer
	*coordinator
}

func (a membershipAPI) Join(ctx context.Context, r *pb.JoinRequest) (*pb.Enrolment, error) {
	m, who := r.GetMember(), callerOf(ctx)
	if m.GetRole() != who.token.Role {
		return nil, wrongRole(who.token, cluster.Role(m.GetRole()))
	}
	if err := daemon.CheckProfile(m.Profile); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	// A token for joining must not get a certificate in another member's name.
	if known := a.Catalog.State().Member(cluster.MemberID(m.Id)); known != nil && !slices.Equal(known.PublicKey, m.PublicKey) {
		return nil, status.Error(codes.AlreadyExists, "another member has this identity")
	}
	enrolment, err := a.enrolment(m.PublicKey, cluster.MemberID(m.Id), cluster.Role(m.Role))
	if err != nil {
		return nil, err
	}
	join := &pb.Join{Member: &pb.Member{Id: m.Id, Role: m.Role, Profile: m.Profile, PublicKey: m.PublicKey}, Replaces: a.predecessor(m)}
	if _, err := a.propose(ctx, &pb.Command{Op: &pb.Command_Join{Join: join}}); err != nil {
		return nil, err
	}
	return enrolment, nil
}

// predecessor finds the member that m was before its disk was wiped, if that
// one is down.
func (a membershipAPI) predecessor(m *pb.Member) string {
	for old := range a.Catalog.State().Members() {
		if !fsm.SameServer(old, m) {
			continue
		}
		if _, up := a.fleet.Address(cluster.MemberID(old.Id)); !up {
			return old.Id
		}
	}
	return ""
}

func (a membershipAPI) Renew(ctx context.Context, _ *pb.RenewRequest) (*pb.Enrolment, error) {
	peer, _ := wire.PeerFrom(ctx)
	return a.enrolment(wire.PeerKey(ctx), peer.ID, peer.Role)
}

func (a membershipAPI) enrolment(publicKey []byte, id cluster.MemberID, role cluster.Role) (*pb.Enrolment, error) {
	s := a.Catalog.State()
	ca, err := authority(s)
	if err != nil {
		return nil, status.Error(codes.Unavailable, "this coordinator has no catalog yet")
	}
	cert, err := ca.Issue(publicKey, id, role, time.Now())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &pb.Enrolment{Certificate: cert, CaCertificate: ca.Cert(), Addresses: s.Addresses()}, nil
}

func (a membershipAPI) Session(stream pb.Membership_SessionServer) error {
	peer, _ := wire.PeerFrom(stream.Context())
	return a.fleet.Session(peer, stream)
}

// Follow never takes a node backwards: a coordinator that knows less waits
// until it has caught up. One that was just restored waits until it is in its
// own catalog, or the node would be left knowing of no coordinator.
func (a membershipAPI) Follow(at *pb.Cursor, stream pb.Membership_FollowServer) error {
	ctx := stream.Context()
	if err := a.Catalog.Until(ctx, func(s *catalog.State) bool { return len(s.Coordinators()) > 0 }); err != nil {
		return err
	}
	for upToDate := false; ; {
		err := a.Catalog.Until(ctx, func(s *catalog.State) bool {
			here := s.Cursor()
			return here.Epoch > at.Epoch || here.Epoch == at.Epoch && (here.Seq > at.Seq || here.Seq == at.Seq && !upToDate)
		})
		if err != nil {
			return err
		}
		s, changes, known := a.Catalog.Since(cluster.Seq(at.Seq))
		if known && s.Descends(at) {
			err = sendChanges(stream, changes)
		} else {
			err = sendCatalog(stream, s)
		}
		if err == nil && !upToDate {
			err = stream.Send(&pb.FeedItem{})
		}
		if err != nil {
			return err
		}
		at, upToDate = s.Cursor(), true
	}
}

func sendChanges(stream pb.Membership_FollowServer, changes []*pb.Change) error {
	forNodes := func(records []*pb.Record) []*pb.Record {
		return slices.DeleteFunc(slices.Clone(records), func(r *pb.Record) bool { return !catalog.ForNodes(r) })
	}
	for batch := range slices.Chunk(changes, changesPerItem) {
		item := new(pb.FeedItem)
		for _, c := range batch {
			item.Changes = append(item.Changes, &pb.Change{Seq: c.Seq, Put: forNodes(c.Put), Delete: forNodes(c.Delete)})
		}
		if err := stream.Send(item); err != nil {
			return err
		}
	}
	return nil
}

func sendCatalog(stream pb.Membership_FollowServer, s *catalog.State) error {
	for page := range s.Pages(catalog.ForNodes) {
		if err := stream.Send(&pb.FeedItem{Page: page}); err != nil {
			return err
		}
	}
	return nil
}
