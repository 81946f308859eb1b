//go:build linux

package console

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator/console"
	"spate/e2e/harness"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/pki/pkitest"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

const (
	hugeIDCs      = 40
	hugeNodesEach = 25
	hugeSpreads   = 20
	tib           = 1 << 40
)

// hugeCluster makes up a coordinator's answers for 1,000 nodes, to which 20
// versions of 1 TiB are spreading.
type hugeCluster struct {
	pb.UnimplementedPublisherServer
	pb.UnimplementedAdminServer
	looks atomic.Int64
}

func hugeIDC(i int) string     { return fmt.Sprintf("idc%d", i+1) }
func hugeNode(i, n int) string { return fmt.Sprintf("%s-node%d", hugeIDC(i), n+1) }

func (*hugeCluster) Whoami(context.Context, *emptypb.Empty) (*pb.WhoamiResponse, error) {
	return &pb.WhoamiResponse{Token: &pb.Token{Id: "synthetic", Role: string(cluster.Admin)}}, nil
}

func (h *hugeCluster) Status(context.Context, *emptypb.Empty) (*pb.StatusResponse, error) {
	look := h.looks.Add(1)
	r := &pb.StatusResponse{Leader: "c1", Cursor: new(pb.Cursor), SpareCoordinators: 1, Releases: 1, LiveBytes: tib, Spreads: h.spreads(0)}
	for i := range hugeIDCs {
		r.Idcs = append(r.Idcs, &pb.IDCStatus{Idc: hugeIDC(i), Nodes: hugeNodesEach, NodesUp: hugeNodesEach, Entered: tib})
		for n := range hugeNodesEach {
			load := float64((int64(i*n)+look)%50) / 50
			r.Members = append(r.Members, &pb.MemberStatus{
				Member: &pb.Member{Id: string(cluster.NewMemberID()), Role: string(cluster.Node), PublicKey: make([]byte, 91), Profile: &pb.Profile{
					Name: hugeNode(i, n), Idc: hugeIDC(i), Carriers: []string{fmt.Sprintf("AS%d", 64512+i%9)}, Capacity: 125e6,
					Address: fmt.Sprintf("10.0.%d.%d:7401", i, n), HttpAddress: fmt.Sprintf("10.0.%d.%d:8081", i, n),
				}},
				Up: true, Utilisation: load, FromIdc: tib - tib/hugeNodesEach, Load: &pb.Load{DownloadRate: int64(load * 125e6), Stored: tib, Room: tib},
			})
		}
	}
	return r, nil
}

func (h *hugeCluster) ReleaseStatus(_ context.Context, r *pb.ReleaseStatusRequest) (*pb.ReleaseStatusResponse, error) {
	return &pb.ReleaseStatusResponse{Spreads: h.spreads(int(r.GridCells))}, nil
}

// spreads gives the first a grid in which no two neighbouring cells are alike
// where chunks are arriving, which is the dearest to draw.
func (h *hugeCluster) spreads(cells int) (spreads []*pb.Spread) {
	for id := range uint64(hugeSpreads) {
		spread := &pb.Spread{Id: id + 1, Release: "maps/world", Version: id + 1, Bytes: tib, Chunks: tib / chunk.MaxSize}
		for i := range hugeIDCs {
			idc := &pb.IDCSpread{Idc: hugeIDC(i), Held: tib / 2, Entered: tib / 2}
			for n := range hugeNodesEach {
				node := &pb.NodeSpread{Name: hugeNode(i, n), Held: tib / 2, Waiting: "queued behind other transfers", Grid: make([]byte, cells)}
				for c := range cells * 3 / 4 {
					if node.Grid[c] = 255; c >= cells/4 {
						node.Grid[c] = byte((37*c + 11*n + int(h.looks.Load())) % 255)
					}
				}
				idc.Nodes = append(idc.Nodes, node)
			}
			spread.Idcs = append(spread.Idcs, idc)
		}
		spreads, cells = append(spreads, spread), 0
	}
	return spreads
}

// serveHuge puts the real console in front of a hugeCluster, and returns a link
// that signs in.
func serveHuge(t *testing.T) string {
	ca := pkitest.NewCA(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	port := wire.Listen(l, pkitest.NewMember(t, ca, cluster.Coordinator), slog.New(slog.DiscardHandler))
	api, huge := wire.NewGRPCServer(), new(hugeCluster)
	pb.RegisterPublisherServer(api, huge)
	pb.RegisterAdminServer(api, huge)
	go func() { _ = api.Serve(port.Listener(wire.GRPC)) }()

	page, mux := console.New(l.Addr().String(), ca.Fingerprint()), http.NewServeMux()
	page.Mount(mux)
	web := httptest.NewServer(mux)
	t.Cleanup(func() {
		web.Close()
		page.Close()
		port.Close()
		api.Stop()
	})
	return web.URL + "/#token=" + token.New([]string{l.Addr().String()}, ca.Fingerprint()).Encode()
}

func TestAThousandNodesAndATebibyteStayBounded(t *testing.T) {
	t.Parallel()
	link := serveHuge(t)
	b := newBrowser(t)
	small := func() {
		t.Helper()
		b.until("document.querySelectorAll('*').length < 2500")
	}
	b.visit(link)
	b.sees(".tile", "of 1,000, in 40 IDCs")
	b.sees(".summary", "0 of 1,000 nodes complete", "1 TiB in 131,072 chunks", "1,365 to a cell")
	b.until(fmt.Sprintf("document.querySelectorAll('.dense canvas').length === %d", hugeIDCs))
	b.until("Math.abs(" + painted(".site:last-child canvas", "held") + " - 0.25) < 0.02")
	small()
	b.shoot("huge")

	b.enter(".grid input", "idc40-node25")
	b.sees(".site", "idc40-node25", "50% · queued behind other transfers")
	b.click("nav a", "Traffic")
	b.sees(".card", "Load by node", "the busiest of 1,000")
	small()
	b.shoot("huge-traffic")
	b.click("nav a", "Cluster")
	b.click("footer button", "Next")
	b.sees("footer", "51–100 of 1,000")
	small()

	type sizes struct{ Plain, Sent int }
	largest, err := chromedp.Run(b.ctx, chromedp.Evaluate[sizes](`({
		Plain: Math.max(...performance.getEntriesByType('resource').map(r => r.decodedBodySize)),
		Sent: Math.max(...performance.getEntriesByType('resource').map(r => r.encodedBodySize))})`))
	harness.Check(t, err)
	t.Logf("the largest response: %+v", largest)
	if largest.Sent == 0 || largest.Plain > mib || largest.Sent > mib/8 {
		t.Errorf("the largest response is too large: %+v", largest)
	}
}
