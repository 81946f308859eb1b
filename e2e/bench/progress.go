//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/pki"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

const pollEvery = 50 * time.Millisecond

// An api calls the leader from the leader's own host. Polling through it costs
// far less CPU than running a command would.
type api struct {
	Publisher  pb.PublisherClient
	Admin      pb.AdminClient
	Membership pb.MembershipClient
}

func (c *cluster) connect(ctx context.Context, encoded string) (*api, error) {
	t, err := token.Parse(encoded)
	if err != nil {
		return nil, err
	}
	leader, err := c.Leader(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := wire.DialGRPC(leader.Address(), pki.PinnedConfig(t.CA),
		grpc.WithPerRPCCredentials(bearer(encoded)),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return c.dial(ctx, "tcp", address) }))
	if err != nil {
		return nil, err
	}
	c.after(conn.Close)
	return &api{pb.NewPublisherClient(conn), pb.NewAdminClient(conn), pb.NewMembershipClient(conn)}, nil
}

// A bearer puts a token on every call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{client.TokenHeader: string(b), client.RequestHeader: rand.Text()}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// incomplete names the nodes that lack any of a release's newest upload or version.
func (c *cluster) incomplete(ctx context.Context, name string) (nodes []string, err error) {
	status, err := c.api.Publisher.ReleaseStatus(ctx, &pb.ReleaseStatusRequest{Name: name})
	if err != nil {
		return nil, fmt.Errorf("get the status of %s: %w", name, err)
	}
	var newest *pb.Spread
	for _, spread := range status.Spreads {
		if spread.Id > newest.GetId() {
			newest = spread
		}
	}
	complete := map[string]bool{}
	for _, idc := range newest.GetIdcs() {
		for _, node := range idc.Nodes {
			complete[node.Name] = node.Complete
		}
	}
	for _, node := range c.Nodes() {
		if !complete[node.Name] {
			nodes = append(nodes, node.Name)
		}
	}
	return nodes, nil
}

// awaitNodes waits until every node holds a release. It returns
// those that it had to wait for.
func (c *cluster) awaitNodes(ctx context.Context, name string) (late []string, err error) {
	for {
		nodes, err := c.incomplete(ctx, name)
		if err != nil || len(nodes) == 0 {
			return late, err
		}
		if late == nil {
			late = nodes
		}
		if err := wire.Sleep(ctx, pollEvery); err != nil {
			return late, fmt.Errorf("%v still lack %s: %w", nodes, name, err)
		}
	}
}

// reportedEntry returns the bytes that have entered each IDC, by Spate's own count.
func (c *cluster) reportedEntry(ctx context.Context) (perIDC map[string]int64, err error) {
	status, err := c.api.Admin.Status(ctx, &emptypb.Empty{})
	perIDC = map[string]int64{}
	for _, idc := range status.GetIdcs() {
		perIDC[idc.Idc] = idc.Entered
	}
	return perIDC, err
}

// A task runs beside the code that started it.
type task struct {
	done chan struct{}
	err  error // set before done is closed
}

// background runs f, which must end with the trial's context. The trial waits for it.
func (t *trial) background(f func() error) *task {
	job := &task{done: make(chan struct{})}
	go func() {
		defer close(job.done)
		job.err = f()
	}()
	t.after(func() error { <-job.done; return nil })
	return job
}

func (t *task) wait() error {
	<-t.done
	return t.err
}

// poll calls look until it reports true or the task has ended, and says which.
func (t *task) poll(look func() (bool, error)) (found bool, err error) {
	for {
		select {
		case <-t.done:
			return false, t.err
		case <-time.After(pollEvery):
		}
		if found, err := look(); found || err != nil {
			return found, err
		}
	}
}
