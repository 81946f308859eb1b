package wire

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"spate/internal/cluster"
	"spate/internal/pki"
)

type message = wrapperspb.BytesValue

// testService answers Who with its view of the caller, and Upload with nothing.
// Who panics when told to; Upload panics at an empty message.
var testService = grpc.ServiceDesc{
	ServiceName: "test",
	Methods: []grpc.MethodDesc{{
		MethodName: "Who",
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			var req message
			if err := decode(&req); err != nil {
				return nil, err
			}
			return intercept(ctx, &req, &grpc.UnaryServerInfo{}, func(ctx context.Context, _ any) (any, error) {
				if string(req.Value) == "panic" {
					panic("as told")
				}
				peer, ok := PeerFrom(ctx)
				return &message{Value: fmt.Appendf(nil, "%s %v %s", peer.Role, ok, RemoteAddr(ctx).Addr())}, nil
			})
		},
	}},
	Streams: []grpc.StreamDesc{{
		StreamName:    "Upload",
		ClientStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			for m := new(message); stream.RecvMsg(m) == nil; {
				_ = m.Value[0]
			}
			return stream.SendMsg(new(message))
		},
	}},
}

func (p *testPort) serveGRPC(t testing.TB, opts ...grpc.ServerOption) {
	server := NewGRPCServer(opts...)
	server.RegisterService(&testService, nil)
	go func() { _ = server.Serve(p.Listener(GRPC)) }()
	t.Cleanup(server.Stop)
}

func (p *testPort) dialGRPC(t testing.TB, cfg *tls.Config) *grpc.ClientConn {
	cc := must(DialGRPC(p.address, cfg))
	t.Cleanup(func() { cc.Close() })
	return cc
}

func who(ctx context.Context, cc *grpc.ClientConn, request []byte) (string, error) {
	var answer message
	err := cc.Invoke(ctx, "/test/Who", &message{Value: request}, &answer)
	return string(answer.Value), err
}

func TestHandlerKnowsItsCaller(t *testing.T) {
	p := newTestPort(t)
	p.serveGRPC(t)
	for want, cfg := range map[string]*tls.Config{
		"node true 127.0.0.1": p.member(t, cluster.Node),
		" false 127.0.0.1":    pki.PinnedConfig(p.ca.Fingerprint()),
	} {
		if got, err := who(t.Context(), p.dialGRPC(t, cfg), nil); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if _, err := who(t.Context(), p.dialGRPC(t, pki.PinnedConfig(pki.Fingerprint{})), nil); !IsOtherCluster(err) {
		t.Errorf("another cluster's token: %v", err)
	}
}

func TestMessageLimit(t *testing.T) {
	p := newTestPort(t)
	p.serveGRPC(t)
	cc := p.dialGRPC(t, p.member(t, cluster.Node))
	for size, want := range map[int]codes.Code{maxMessage - 8: codes.OK, maxMessage + 1: codes.ResourceExhausted} {
		if _, err := who(t.Context(), cc, make([]byte, size)); status.Code(err) != want || IsOtherCluster(err) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func TestPanicFailsOnlyItsCall(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	p := newTestPort(t)
	intercepted := make(chan struct{}, 2)
	p.serveGRPC(t, grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		intercepted <- struct{}{}
		return next(ctx, req)
	}))
	cc := p.dialGRPC(t, p.member(t, cluster.Node))
	if _, err := who(t.Context(), cc, []byte("panic")); status.Code(err) != codes.Internal {
		t.Errorf("a unary call: %v", err)
	}
	if err := cc.Invoke(t.Context(), "/test/Upload", new(message), new(message)); status.Code(err) != codes.Internal {
		t.Errorf("a stream: %v", err)
	}
	if _, err := who(t.Context(), cc, nil); err != nil || len(intercepted) != 2 {
		t.Errorf("the next call: %v, after %d interceptions", err, len(intercepted))
	}
}

func BenchmarkUpload(b *testing.B) {
	p := newTestPort(b)
	p.serveGRPC(b)
	stream := must(p.dialGRPC(b, p.member(b, cluster.Node)).NewStream(b.Context(), &testService.Streams[0], "/test/Upload"))
	frame := &message{Value: make([]byte, 256<<10)}
	b.SetBytes(int64(len(frame.Value)))
	for b.Loop() {
		if err := stream.SendMsg(frame); err != nil {
			b.Fatal(err)
		}
	}
}
