package metrics

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Call is an RPC that has ended.
type Call struct {
	Method string // as gRPC names it: /package.Service/Method
	Code   codes.Code
	Err    error
	Took   time.Duration
}

type rpcMeter struct {
	calls   *prometheus.CounterVec
	running *prometheus.GaugeVec
	seconds *prometheus.HistogramVec
	ended   func(context.Context, Call)
}

// MeterRPCs returns the options that make a gRPC server count its calls and
// tell ended of each. gRPC refuses unknown methods before any interceptor, so
// callers cannot add labels.
func (r *Registry) MeterRPCs(ended func(context.Context, Call)) []grpc.ServerOption {
	m := rpcMeter{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "rpc_calls_total", Help: "RPCs that have ended.",
		}, []string{"method", "code"}),
		running: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "rpc_running", Help: "RPCs in progress.",
		}, []string{"method"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "rpc_duration_seconds", Help: "How long RPCs took.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
		}, []string{"method"}),
		ended: ended,
	}
	r.registry.MustRegister(m.calls, m.running, m.seconds)
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(m.unary), grpc.ChainStreamInterceptor(m.stream)}
}

func (m rpcMeter) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
	err = m.measure(ctx, info.FullMethod, func() error {
		resp, err = handler(ctx, req)
		return err
	})
	return resp, err
}

func (m rpcMeter) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return m.measure(stream.Context(), info.FullMethod, func() error { return handler(srv, stream) })
}

func (m rpcMeter) measure(ctx context.Context, method string, handle func() error) error {
	label, began := method[strings.LastIndexByte(method, '.')+1:], time.Now()
	call := Call{Method: method, Code: codes.Internal} // which a panic leaves
	m.running.WithLabelValues(label).Inc()
	defer func() {
		call.Took = time.Since(began)
		m.running.WithLabelValues(label).Dec()
		m.calls.WithLabelValues(label, call.Code.String()).Inc()
		m.seconds.WithLabelValues(label).Observe(call.Took.Seconds())
		m.ended(ctx, call)
	}()
	call.Err = handle()
	s, ok := status.FromError(call.Err)
	if !ok {
		s = status.FromContextError(call.Err)
	}
	call.Code = s.Code()
	return call.Err
}
