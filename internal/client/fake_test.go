package client

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/notify"
	"spate/internal/pack/packtest"
	"spate/internal/pki"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/minio/md5-simd.(*md5Server).process"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeCluster is three coordinators on loopback that share their state.
type fakeCluster struct {
	token   token.Token
	members []*fakeMember
	leader  atomic.Pointer[fakeMember]
	chunks  packtest.Chunks
	changed notify.Broadcast

	// before runs ahead of each call that the leader serves, and may fail it.
	before func(ctx context.Context, m *fakeMember, method string) error

	mu       sync.Mutex
	calls    map[string]int
	requests map[string]bool
	offered  []chunk.Ref
	sealed   *manifest.Manifest
	held     string // why Commit leaves the version staged
}

type fakeMember struct {
	pb.UnimplementedPublisherServer
	pb.UnimplementedAdminServer
	*fakeCluster
	address string
	kill    func()
	frozen  atomic.Bool
}

func newFakeCluster(t testing.TB) *fakeCluster {
	ca, err := pki.NewCA(time.Now())
	must(t, err)
	id, err := pki.LoadIdentity(t.TempDir(), cluster.Coordinator)
	must(t, err)
	cert, err := ca.Issue(id.PublicKey(), id.ID(), cluster.Coordinator, time.Now())
	must(t, err)
	must(t, id.Install(cert, ca.Cert()))
	f := &fakeCluster{token: token.New(nil, ca.Fingerprint()), calls: map[string]int{}, requests: map[string]bool{}}
	for range 3 {
		m := f.serve(t, id)
		f.members, f.token.Addresses = append(f.members, m), append(f.token.Addresses, m.address)
	}
	f.leader.Store(f.members[0])
	return f
}

func (f *fakeCluster) serve(t testing.TB, id *pki.Identity) *fakeMember {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	m := &fakeMember{fakeCluster: f, address: l.Addr().String()}
	server := wire.NewGRPCServer(
		grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := m.admit(ctx, path.Base(info.FullMethod)); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}),
		grpc.ChainStreamInterceptor(func(srv any, s grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := m.admit(s.Context(), path.Base(info.FullMethod)); err != nil {
				return err
			}
			return next(srv, s)
		}))
	pb.RegisterPublisherServer(server, m)
	pb.RegisterAdminServer(server, m)
	mux := wire.Listen(l, id, slog.New(slog.DiscardHandler))
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(mux.Listener(wire.GRPC)) })
	m.kill = sync.OnceFunc(func() {
		mux.Close()
		server.Stop()
	})
	t.Cleanup(func() {
		m.kill()
		serving.Wait()
	})
	return m
}

// client probes often, and knows only the members given.
func (f *fakeCluster) client(t testing.TB, members ...int) *Client {
	tok := f.token
	tok.Addresses = nil
	for _, i := range members {
		tok.Addresses = append(tok.Addresses, f.members[i].address)
	}
	times := defaultTiming
	times.probeEvery, times.patience = 20*time.Millisecond, time.Minute
	c := newClient(tok, times)
	t.Cleanup(c.Close)
	return c
}

func (f *fakeCluster) count(method string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls[method]
}

func (m *fakeMember) admit(ctx context.Context, method string) error {
	md, _ := metadata.FromIncomingContext(ctx)
	if tok, err := token.Parse(md.Get(TokenHeader)[0]); err != nil || tok.Secret != m.token.Secret {
		return status.Error(codes.Unauthenticated, "the token is wrong")
	}
	switch leader := m.leader.Load(); {
	case m.frozen.Load():
		<-ctx.Done()
		return ctx.Err()
	case method == "Whoami" && (leader == m || len(md.Get(StaleHeader)) > 0):
		return nil
	case leader != m:
		return redirect(leader)
	}
	m.mu.Lock()
	m.calls[method]++
	m.requests[md.Get(RequestHeader)[0]] = true
	m.mu.Unlock()
	if m.before == nil {
		return nil
	}
	return m.before(ctx, m, method)
}

func redirect(leader *fakeMember) error {
	d := &pb.NotLeader{}
	if leader != nil {
		d.LeaderAddress = leader.address
	}
	s, _ := status.New(codes.Unavailable, "not the leader").WithDetails(d)
	return s.Err()
}

func (m *fakeMember) Whoami(context.Context, *emptypb.Empty) (*pb.WhoamiResponse, error) {
	return &pb.WhoamiResponse{Addresses: m.token.Addresses}, nil
}

func (m *fakeMember) Begin(_ *pb.BeginRequest, s grpc.ServerStreamingServer[pb.BeginResponse]) error {
	r := &pb.BeginResponse{Upload: &pb.Upload{Id: 7}}
	m.mu.Lock()
	for _, ref := range m.offered {
		r.Chunks = append(r.Chunks, &pb.ChunkBlocks{Ref: chunk.EncodeRefs(ref), Blocks: m.chunks.Blocks(ref.ID)})
	}
	m.mu.Unlock()
	return s.Send(r)
}

// gather returns the first frame of a stream, and the data of all.
func gather[F interface{ GetData() []byte }](recv func() (F, error)) (head F, data []byte, err error) {
	head, err = recv()
	for frame := head; err == nil; frame, err = recv() {
		data = append(data, frame.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, data, err
}

func (m *fakeMember) PutChunk(s grpc.ClientStreamingServer[pb.ChunkFrame, emptypb.Empty]) error {
	head, data, err := gather(s.Recv)
	if err == nil && head.Zstd {
		data, err = chunk.Decompress(new(chunk.Buffer), data)
	}
	if err != nil {
		return err
	}
	if err := m.chunks.Add(s.Context(), chunk.Sum(data), data, head.Chunk.Blocks); err != nil {
		return err
	}
	return s.SendAndClose(&emptypb.Empty{})
}

func (m *fakeMember) Seal(s grpc.ClientStreamingServer[pb.ManifestFrame, pb.SealResponse]) error {
	head, data, err := gather(s.Recv)
	if err != nil {
		return err
	}
	sealed, err := manifest.Decode(data)
	if err != nil {
		return err
	}
	if !head.DryRun {
		if _, err := m.chunks.Read(sealed, &sealed.Files[0]); err != nil {
			return err
		}
		m.mu.Lock()
		m.sealed, m.offered = sealed, sealed.Chunks
		m.mu.Unlock()
		m.changed.Send()
	}
	return s.SendAndClose(&pb.SealResponse{})
}

func (m *fakeMember) Attend(_ *pb.UploadRequest, s grpc.ServerStreamingServer[pb.Spread]) error {
	err := m.changed.Until(s.Context(), func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.sealed != nil && !m.frozen.Load()
	})
	if err != nil {
		return err
	}
	return s.Send(&pb.Spread{Ready: true})
}

func (m *fakeMember) Commit(_ context.Context, r *pb.CommitRequest) (*pb.Outcome, error) {
	e := &pb.Event{Kind: pb.Event_PUBLISH, Subject: "f", Version: 3}
	if r.Stage || m.held != "" {
		e.Kind, e.Detail = pb.Event_STAGE, m.held
	}
	return &pb.Outcome{Event: e}, nil
}

// Watch sends one event, and then hands the leadership on.
func (m *fakeMember) Watch(r *pb.WatchRequest, s grpc.ServerStreamingServer[pb.WatchResponse]) error {
	seq := r.GetSince() + 1
	m.leader.Store(m.members[seq%3])
	return errors.Join(s.Send(&pb.WatchResponse{Seq: seq}), redirect(m.leader.Load()))
}

func (m *fakeMember) ImportIPSource(s grpc.ClientStreamingServer[pb.IPSourceFrame, pb.ImportIPSourceResponse]) error {
	head, data, err := gather(s.Recv)
	if err != nil {
		return err
	}
	return s.SendAndClose(&pb.ImportIPSourceResponse{Ranges: int64(len(data)), Outcome: &pb.Outcome{Event: &pb.Event{Subject: head.Name}}})
}

// Backup always fails after its first frame.
func (m *fakeMember) Backup(_ *emptypb.Empty, s grpc.ServerStreamingServer[pb.BackupFrame]) error {
	return errors.Join(s.Send(&pb.BackupFrame{Data: []byte("start")}), redirect(nil))
}
