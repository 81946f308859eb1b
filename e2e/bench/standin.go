//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/e2e/lab"
	"spate/internal/chunk"
	roles "spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/wire"
	"spate/proto/pb"
)

// standInURL begins every stand-in's public URL, which is never dialled.
const standInURL = "http://stand-in-"

var regions = []string{"CN-BJ", "CN-SH", "CN-GD", "CN-ZJ", "CN-JS", "CN-SC", "CN-HB", "CN-SD", "CN-HA", "CN-LN"}

// A fleet is nodes as a coordinator sees them: each has joined, has its own
// certificate, session and feed, and reports every second. They store nothing, and
// share one download port that answers only health checks.
type fleet struct {
	*cluster
	address  string
	standIns []*standIn
	sessions *task
}

type standIn struct {
	identity *pki.Identity
	profile  *pb.Profile
}

func (c *cluster) enrolStandIns(ctx context.Context, count int) (*fleet, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }))
	f := &fleet{cluster: c, address: listener.Addr().String(), standIns: make([]*standIn, count)}
	token, err := c.CLI.NewToken(ctx, string(roles.Node))
	if err != nil {
		return nil, err
	}
	joiner, err := c.connect(ctx, token)
	if err != nil {
		return nil, err
	}
	var g errgroup.Group
	g.SetLimit(16)
	for i := range count {
		g.Go(func() error { return f.join(ctx, joiner, i) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	status, err := c.api.Admin.Status(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	f.sessions = c.background(func() error {
		g, ctx := errgroup.WithContext(ctx)
		for _, s := range f.standIns {
			g.Go(func() error { return s.converse(ctx, c.Coordinators()[0].Address(), status.Cursor) })
		}
		return g.Wait()
	})
	return f, nil
}

// join puts ten nodes in an IDC, and the IDCs on all carriers in all regions.
func (f *fleet) join(ctx context.Context, joiner *api, i int) error {
	idc := i / 10
	profile := &pb.Profile{
		Name: fmt.Sprintf("stand-in-%d", i), Address: f.address, HttpAddress: f.address,
		PublicUrls: []string{fmt.Sprintf("%s%d.test", standInURL, i)}, Capacity: int64(10 * lab.Gbit),
		Idc: fmt.Sprintf("idc%d", idc), Carriers: []string{string(carriers[idc%len(carriers)])}, Region: regions[idc%len(regions)],
	}
	dir := filepath.Join(f.dir, profile.Name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	identity, err := pki.LoadIdentity(dir, roles.Node)
	if err != nil {
		return err
	}
	enrolment, err := joiner.Membership.Join(ctx, &pb.JoinRequest{Member: &pb.Member{
		Id: string(identity.ID()), Role: string(roles.Node), Profile: profile, PublicKey: identity.PublicKey(),
	}})
	if err != nil {
		return fmt.Errorf("enrol %s: %w", profile.Name, err)
	}
	f.standIns[i] = &standIn{identity: identity, profile: profile}
	return identity.Install(enrolment.Certificate, enrolment.CaCertificate)
}

// converse says that the node lacks nothing, and has any chunk it is told to fetch.
func (s *standIn) converse(ctx context.Context, coordinator string, cursor *pb.Cursor) error {
	conn, err := wire.DialGRPC(coordinator, s.identity.ClientConfig(pki.Peer{Role: roles.Coordinator}))
	if err != nil {
		return err
	}
	defer conn.Close()
	g, ctx := errgroup.WithContext(ctx)
	stream, err := pb.NewMembershipClient(conn).Session(ctx)
	if err != nil {
		return err
	}
	news := make(chan *pb.Report)
	g.Go(func() error { return obey(stream, news) })
	from := cursor
	g.Go(func() error { return follow(ctx, conn, from, news) })
	report, beat := &pb.Report{Hello: &pb.Hello{Profile: s.profile, Instance: rand.Text()}}, time.Tick(time.Second)
	for ctx.Err() == nil {
		cursor = cmp.Or(report.Cursor, cursor)
		report.Ready, report.Cursor, report.Load = true, cursor, &pb.Load{Room: 1024 * gib}
		_ = stream.Send(report) // Recv has the reason for a failure.
		select {
		case report = <-news:
		case <-beat:
			report = &pb.Report{}
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("the session of %s: %w", s.profile.Name, g.Wait())
}

func obey(stream pb.Membership_SessionClient, news chan<- *pb.Report) error {
	for {
		directive, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, order := range directive.Orders {
			ref, err := chunk.DecodeRef(order.Ref)
			if err != nil {
				return err
			}
			done := &pb.TransferReport{Chunk: ref.ID[:], Source: order.Source, WireBytes: int64(ref.Size), State: pb.TransferReport_DONE}
			select {
			case news <- &pb.Report{Have: ref.ID[:], Transfers: []*pb.TransferReport{done}}:
			case <-stream.Context().Done():
			}
		}
	}
}

func follow(ctx context.Context, conn *grpc.ClientConn, from *pb.Cursor, news chan<- *pb.Report) error {
	feed, err := pb.NewMembershipClient(conn).Follow(ctx, from)
	for err == nil {
		var item *pb.FeedItem
		if item, err = feed.Recv(); len(item.GetChanges()) > 0 {
			select {
			case news <- &pb.Report{Cursor: &pb.Cursor{Epoch: from.Epoch, Seq: item.Changes[len(item.Changes)-1].Seq}}:
			case <-ctx.Done():
			}
		}
	}
	return err
}

// checkUp fails unless the coordinator takes every stand-in for healthy.
func (f *fleet) checkUp(ctx context.Context) error {
	select {
	case <-f.sessions.done:
		return f.sessions.err
	default:
	}
	status, err := f.api.Admin.Status(ctx, &emptypb.Empty{})
	for _, m := range status.GetMembers() {
		if m.Member.Role == string(roles.Node) && (!m.Up || m.Trouble != "" || m.Incomplete > 0) {
			return fmt.Errorf("a stand-in is not in service: %v", m)
		}
	}
	return err
}
