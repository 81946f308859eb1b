// Package client talks to a cluster on behalf of a token's holder. It finds the
// leader, follows it when it changes, and publishes.
package client

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"spate/internal/token"
	"spate/proto/pb"
)

// The gRPC metadata of every call.
const (
	// TokenHeader carries Token.Encode.
	TokenHeader = "spate-token"
	// RequestHeader is random for each change and the same across its retries.
	// All the calls of a put share one value.
	RequestHeader = "spate-request"
	// StaleHeader asks for a read to be answered although there is no leader.
	StaleHeader = "spate-stale"
)

// maxTries ends a call that keeps failing while others get through.
const maxTries = 100

// timing is how long a client waits for what.
type timing struct {
	patience   time.Duration // for a leader
	probeEvery time.Duration // while a call runs
	silence    time.Duration // for the answer to a probe
	unary      time.Duration // for a live server's answer
	stall      time.Duration // for a live server to take a frame or acknowledge a chunk
	goodbye    time.Duration // for a failed put to be abandoned
}

var defaultTiming = timing{
	patience:   8 * time.Second,
	probeEvery: 750 * time.Millisecond,
	silence:    3 * time.Second,
	unary:      45 * time.Second,
	stall:      5 * time.Minute,
	goodbye:    time.Second,
}

// Client is safe for concurrent use. Its errors read as plain messages, and
// keep their code for status.Code.
type Client struct {
	// Unary calls go to the leader, and are repeated until one answers. A stream
	// opened here is not: use the methods of Client for those.
	Publisher  pb.PublisherClient
	Admin      pb.AdminClient
	Membership pb.MembershipClient

	timing  timing
	servers *servers
	served  atomic.Pointer[time.Time] // when a call last got through
}

// New returns a client of the cluster that t names. It connects on first use.
func New(t token.Token) *Client { return newClient(t, defaultTiming) }

func newClient(t token.Token, times timing) *Client {
	c := &Client{timing: times, servers: newServers(t, times)}
	c.served.Store(new(time.Time))
	c.Publisher, c.Admin = pb.NewPublisherClient(leaderConn{c}), pb.NewAdminClient(leaderConn{c})
	c.Membership = pb.NewMembershipClient(leaderConn{c})
	return c
}

// Close ends all calls and connections.
func (c *Client) Close() { c.servers.close() }

// leaderConn is a connection to whichever coordinator leads.
type leaderConn struct{ *Client }

func (c leaderConn) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	invoke := func(ctx context.Context, t *try) error {
		ctx, cancel := context.WithTimeout(ctx, c.timing.unary)
		defer cancel()
		return t.conn.Invoke(ctx, method, args, reply, opts...)
	}
	if IsRead(method) {
		return c.read(ctx, invoke)
	}
	return c.call(ctx, invoke)
}

func (c leaderConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	ctx = withRequest(ctx)
	err = c.call(ctx, func(_ context.Context, t *try) (err error) {
		stream, err = t.conn.NewStream(ctx, desc, method, opts...)
		return err
	})
	return stream, err
}

// try is one attempt at a call.
type try struct {
	client     *Client
	conn       *grpc.ClientConn
	progressed bool
}

func (t *try) publisher() pb.PublisherClient { return pb.NewPublisherClient(t.conn) }
func (t *try) admin() pb.AdminClient         { return pb.NewAdminClient(t.conn) }

// progress notes that the server has answered, so that a later failure starts
// the wait for a leader afresh.
func (t *try) progress() {
	now := time.Now()
	t.progressed = true
	t.client.served.Store(&now)
}

// call runs do against the leader, and again whenever the leader turns out to
// be another or is lost. The context of do ends with the try.
func (c *Client) call(ctx context.Context, do func(context.Context, *try) error) error {
	return c.callWithin(ctx, c.timing.patience, do)
}

func (c *Client) callWithin(ctx context.Context, patience time.Duration, do func(context.Context, *try) error) error {
	ctx = withRequest(ctx)
	since := time.Now() // without a leader
	for failures := 0; ; failures++ {
		if served := *c.served.Load(); served.After(since) {
			since = served
		}
		s, err := c.servers.find(ctx, since.Add(patience))
		if err != nil {
			return err
		}
		t := &try{client: c, conn: s.server.calls}
		err = s.run(ctx, func(ctx context.Context) error { return do(ctx, t) })
		var stop final
		switch {
		case err == nil:
			t.progress()
			c.servers.trust(s)
			return nil
		case errors.As(err, &stop):
			return plain(stop.error)
		case ctx.Err() != nil:
			return interrupted(ctx)
		case !transient(err) || failures == maxTries:
			return plain(err)
		}
		if t.progressed {
			failures = 0
			c.servers.trust(s)
		}
		if failures == 0 {
			since = time.Now()
		}
		c.servers.drop(s, err)
	}
}

// withRequest gives ctx a request key, unless it has one.
func withRequest(ctx context.Context) context.Context {
	if requestOf(ctx) != "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, RequestHeader, strings.ToLower(rand.Text()))
}

func requestOf(ctx context.Context) string {
	md, _ := metadata.FromOutgoingContext(ctx)
	return strings.Join(md.Get(RequestHeader), "")
}

// bearer sends an encoded token with every call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{TokenHeader: string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

var errClosed = newError(codes.Canceled, "the client is closed")
