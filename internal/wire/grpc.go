package wire

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"spate/internal/pki"
)

const (
	maxMessage = 16 << 20
	maxStreams = 1024 // on one connection

	// streamWindow is the most that a stream buffers for a slow reader, and
	// carries about 1 Gbit/s over a 100 ms round trip. Fixed windows spare a
	// short upload the round trips of auto-tuning.
	streamWindow = 16 << 20
	connWindow   = 2 * streamWindow

	pingAfter   = 10 * time.Second // the least that grpc-go allows a client
	pingTimeout = 5 * time.Second
)

// NewGRPCServer returns a server for Mux.Listener(GRPC). A panic in a handler,
// or in an interceptor chained through opts, fails only that call.
func NewGRPCServer(opts ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.Creds(portCredentials{}),
		grpc.ChainUnaryInterceptor(containUnary),
		grpc.ChainStreamInterceptor(containStream),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxSendMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.ReadBufferSize(0), // Conn has one.
		grpc.WriteBufferSize(batchSize),
	}, opts...)...)
}

// DialGRPC returns a client of the cluster port at address. It connects on
// first use, never through a proxy, and reconnects by itself.
func DialGRPC(address string, cfg *tls.Config, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+url.PathEscape(address), append([]grpc.DialOption{
		grpc.WithContextDialer(dialTCP),
		grpc.WithTransportCredentials(portCredentials{client: offering(cfg, GRPC)}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			// grpc-go adds its jitter after the cap.
			Backoff:           backoff.Config{BaseDelay: firstBackoff, Multiplier: 2, Jitter: jitter, MaxDelay: time.Duration(float64(maxBackoff) / (1 + jitter))},
			MinConnectTimeout: handshakeTimeout,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage), grpc.MaxCallSendMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithReadBufferSize(0),
		grpc.WithWriteBufferSize(batchSize),
	}, opts...)...)
}

// IsOtherCluster recognises pki.ErrOtherCluster, also after gRPC has reduced it
// to the text of a status.
func IsOtherCluster(err error) bool {
	return err != nil && strings.Contains(err.Error(), pki.ErrOtherCluster.Error())
}

func containUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer contain(info.FullMethod, &err)
	return handler(ctx, req)
}

func containStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer contain(info.FullMethod, &err)
	return handler(srv, stream)
}

// contain, when deferred, turns a panic into the call's error.
func contain(method string, err *error) {
	if cause := recover(); cause != nil {
		slog.Error("a handler panicked", "method", method, "panic", cause, "stack", string(debug.Stack()))
		*err = status.Error(codes.Internal, "internal error: see the server's log")
	}
}
