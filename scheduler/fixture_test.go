package scheduler

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/serve"
	"spate/iplib"
	"spate/proto/pb"
)

const (
	gigabit = 125_000_000
	large   = 1 << 30

	// Clients.
	telecomGD = "1.0.0.1"
	telecomBJ = "1.0.1.1"
	unicomBJ  = "2.0.0.1"
	stranger  = "9.0.0.1"
)

// target is content 7, which nodes know of from Seq 10.
var target = catalog.Target{Release: &pb.Release{Name: "f"}, Version: &pb.Version{Id: 7, Number: 1, ShownSeq: 10}}

var table = sync.OnceValue(func() *iplib.Table {
	source, err := iplib.Parse([]byte("network,carrier,region\n1.0.0.0/24,telecom,CN-GD\n1.0.1.0/24,telecom,CN-BJ\n2.0.0.0/24,unicom,CN-BJ\n"), iplib.Options{})
	if err != nil {
		panic(err)
	}
	return iplib.Build(iplib.Named{Name: "list", Source: source})
})

// world is a scheduler in fake time. A node's name is its ID and its host.
type world struct {
	*Scheduler
	t        testing.TB
	settings *catalog.Settings
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, settings: new(catalog.Settings)}
	w.Scheduler = New(func() *catalog.Settings { return w.settings })
	w.SetTable(table())
	return w
}

func inWorld(t *testing.T, test func(w *world)) {
	table()
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func (w *world) add(id cluster.MemberID, carrier iplib.Carrier, region iplib.Region, edits ...func(*Node)) {
	n := Node{ID: id, Name: string(id), IDC: cluster.IDC(id), Region: region, Capacity: gigabit, URLs: []string{"http://" + string(id)}}
	if carrier != "" {
		n.Carriers = []iplib.Carrier{carrier}
	}
	for _, edit := range edits {
		edit(&n)
	}
	w.SetNode(n)
	w.SetProgress(id, 10, nil, nil)
	w.busy(id, 0)
}

func at(urls ...string) func(*Node) { return func(n *Node) { n.URLs = urls } }

// busy reports a share of a gigabit.
func (w *world) busy(id cluster.MemberID, share float64) {
	w.Report(id, &pb.Load{DownloadRate: int64(share * gigabit)}, time.Now())
}

func demand(client string, bytes int64) serve.Demand {
	return serve.Demand{Client: netip.MustParseAddr(client), Target: target, Bytes: bytes, Nodes: 1}
}

func (w *world) ask(d serve.Demand) string {
	return strings.ReplaceAll(strings.Join(w.Choose(w.t.Context(), d), " "), "http://", "")
}

// burst counts where n downloads go.
func (w *world) burst(n int, client string, bytes int64) map[string]int {
	counts := map[string]int{}
	for range n {
		counts[w.ask(demand(client, bytes))]++
	}
	return counts
}

// expect checks which nodes share a client's downloads, and by which step.
func (w *world) expect(client string, step Step, nodes ...string) {
	w.t.Helper()
	before := w.Redirects()[step]
	counts, total := w.burst(60, client, 1), 0
	for _, n := range nodes {
		if total += counts[n]; counts[n] == 0 {
			w.t.Errorf("%s got nothing in %v", n, counts)
		}
	}
	if total != 60 || w.Redirects()[step] != before+60 {
		w.t.Errorf("%s went to %v by %v; want %v by %v", client, counts, w.Redirects(), nodes, step)
	}
}
