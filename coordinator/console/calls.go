package console

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"spate/internal/client"
	"spate/internal/token"
	"spate/proto/pb"
)

// maxIdle is how many clients stay connected between requests.
const maxIdle = 16

// call is a method of the API, with its messages in protobuf's JSON form.
type call func(ctx context.Context, c *client.Client, request []byte) (response []byte, err error)

// calls lists all that the page may ask for.
func calls() map[string]call {
	publisher := func(c *client.Client) pb.PublisherClient { return c.Publisher }
	admin := func(c *client.Client) pb.AdminClient { return c.Admin }
	return map[string]call{
		"Whoami":        inJSON(publisher, pb.PublisherClient.Whoami),
		"List":          inJSON(publisher, pb.PublisherClient.List),
		"Versions":      inJSON(publisher, pb.PublisherClient.Versions),
		"ReleaseStatus": inJSON(publisher, pb.PublisherClient.ReleaseStatus),
		"Promote":       inJSON(publisher, pb.PublisherClient.Promote),
		"Rollback":      inJSON(publisher, pb.PublisherClient.Rollback),
		"Status":        inJSON(admin, pb.AdminClient.Status),
		"Where":         inJSON(admin, pb.AdminClient.Where),
	}
}

func inJSON[Service any, In, Out proto.Message](
	service func(*client.Client) Service, method func(Service, context.Context, In, ...grpc.CallOption) (Out, error),
) call {
	return func(ctx context.Context, c *client.Client, request []byte) ([]byte, error) {
		var in In
		in = in.ProtoReflect().New().Interface().(In)
		if err := protojson.Unmarshal(request, in); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
		out, err := method(service(c), ctx, in)
		if err != nil {
			return nil, err
		}
		trim(out)
		return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(out)
	}
}

// trim drops the IDCs and nodes of every spread that has no grid, so that a response
// grows with the nodes or with the spreads, but not with their product.
func trim(response proto.Message) {
	r, ok := response.(interface{ GetSpreads() []*pb.Spread })
	if !ok {
		return
	}
	for _, spread := range r.GetSpreads() {
		if !slices.ContainsFunc(spread.Idcs, hasGrid) {
			spread.Idcs = nil
		}
	}
}

func hasGrid(idc *pb.IDCSpread) bool {
	return slices.ContainsFunc(idc.Nodes, func(n *pb.NodeSpread) bool { return len(n.Grid) > 0 })
}

// pool spares a page that polls a handshake and a search for the leader each time.
type pool struct {
	mu   sync.Mutex
	idle []lease // the longest idle first
}

// lease is a client that one request at a time uses.
type lease struct {
	token  token.Token
	client *client.Client
}

func (p *pool) take(t token.Token) lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	hash := t.Hash()
	for i, l := range slices.Backward(p.idle) {
		if l.token.ID == t.ID && l.token.Matches(hash) {
			p.idle = slices.Delete(p.idle, i, i+1)
			return l
		}
	}
	return lease{t, client.New(t)}
}

func (p *pool) give(l lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle = append(p.idle, l); len(p.idle) > maxIdle {
		p.idle[0].client.Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.idle {
		l.client.Close()
	}
	p.idle = nil
}
