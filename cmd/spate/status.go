package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/screen"
	"spate/internal/wire"
	"spate/proto/pb"
)

const slowestPoll = 500 * time.Millisecond

type clusterJSON struct {
	Leader            string          `json:"leader"`
	Epoch             uint64          `json:"epoch"`
	Seq               uint64          `json:"seq"`
	SpareCoordinators int32           `json:"spare_coordinators"`
	BaseURL           string          `json:"base_url"`
	Releases          int64           `json:"releases"`
	LiveBytes         int64           `json:"live_bytes"`
	Members           []memberJSON    `json:"members"`
	IDCs              []idcJSON       `json:"idcs"`
	Spreads           []spreadJSON    `json:"spreads"`
	ByCarrier         []downloadsJSON `json:"by_carrier"`
	ByRelease         []downloadsJSON `json:"by_release"`
}

type idcJSON struct {
	IDC      string `json:"idc"`
	Nodes    int32  `json:"nodes"`
	NodesUp  int32  `json:"nodes_up"`
	Entered  int64  `json:"entered"`
	Repeated int64  `json:"repeated"`
	Stored   int64  `json:"stored"`
}

type releaseJSON struct {
	Name      string          `json:"name"`
	Live      uint64          `json:"live"`
	Private   bool            `json:"private"`
	Spreads   []spreadJSON    `json:"spreads"`
	ByCarrier []downloadsJSON `json:"by_carrier"`
	ByNode    []downloadsJSON `json:"by_node"`
}

type downloadsJSON struct {
	Name      string `json:"name"`
	Downloads int64  `json:"downloads"`
	Bytes     int64  `json:"bytes"`
}

func downloadsOf(d *pb.Downloads) downloadsJSON { return downloadsJSON{d.Key, d.Downloads, d.Bytes} }

func (a *app) statusCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the cluster's health, or how far a release has spread",
		Long: `Without NAME, show the cluster: its leader, the failures it survives, its IDCs and what is
spreading (needs an admin token). With NAME, show which nodes hold that release, what
the others wait for, and its downloads.`,
		Example: "  spate status\n  spate status games/patch --wait",
		Args:    operands(0, 1),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "first wait until every node that is up and has room holds it all")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if len(args) == 0 {
			return a.clusterStatus(ctx, c, wait)
		}
		return a.releaseStatus(ctx, c, args[0], wait)
	}))
}

// poll asks once, or if wait is set until ask returns no unfinished spread.
func (a *app) poll(ctx context.Context, wait bool, ask func() ([]*pb.Spread, error)) error {
	var latest atomic.Pointer[[]*pb.Spread]
	latest.Store(new([]*pb.Spread))
	if wait {
		defer screen.StartMeter(a.stderr, func() []screen.Bar { return waitingBars(*latest.Load()) }).Stop()
	}
	for attempt := 0; ; attempt++ {
		unfinished, err := ask()
		if err != nil || !wait || len(unfinished) == 0 {
			return err
		}
		latest.Store(&unfinished)
		if err := wire.Sleep(ctx, min(wire.Backoff(attempt), slowestPoll)); err != nil {
			return err
		}
	}
}

func waitingBars(unfinished []*pb.Spread) (bars []screen.Bar) {
	for _, s := range each(unfinished, spreadOf) {
		for i, bar := range s.bars(s.Bytes) {
			if len(unfinished) > 1 {
				bar.Label = s.title() + " in " + bar.Label
			}
			nodes := s.IDCs[i].Nodes
			if n := slices.IndexFunc(nodes, func(n nodeSpreadJSON) bool { return n.Waiting != "" }); n >= 0 {
				bar.Note += ", " + nodes[n].Name + ": " + nodes[n].Waiting
			}
			bars = append(bars, bar)
		}
	}
	return bars
}

func (a *app) releaseStatus(ctx context.Context, c *client.Client, arg string, wait bool) error {
	p, err := parseName(arg)
	if err != nil {
		return err
	}
	var r *pb.ReleaseStatusResponse
	err = a.poll(ctx, wait, func() (_ []*pb.Spread, err error) {
		r, err = c.Publisher.ReleaseStatus(ctx, &pb.ReleaseStatusRequest{Name: string(p)})
		return slices.DeleteFunc(slices.Clone(r.GetSpreads()), (*pb.Spread).GetComplete), err
	})
	if err != nil {
		return err
	}
	result := releaseJSON{
		string(p), r.Release.GetLive(), r.Release.GetPrivate(),
		each(r.Spreads, spreadOf), each(r.ByCarrier, downloadsOf), each(r.ByNode, downloadsOf),
	}
	return report(a, result, func() {
		if len(result.Spreads) == 0 {
			a.say("%s has no live or staged version.", p)
		}
		for _, s := range result.Spreads {
			a.saySpread(s, stateIn(r.Release, s.Version))
		}
		a.sayDownloads("CARRIER", result.ByCarrier)
		a.sayDownloads("NODE", result.ByNode)
	})
}

func stateIn(r *pb.Release, version uint64) string {
	switch version {
	case 0:
		return ""
	case r.GetLive():
		return "live, "
	case r.GetSchedule().GetVersion():
		return "goes live at " + zonedClock(timeOf(r.Schedule.At)) + ", "
	}
	return "staged, "
}

func (a *app) clusterStatus(ctx context.Context, c *client.Client, wait bool) error {
	var r *pb.StatusResponse
	err := a.poll(ctx, wait, func() (_ []*pb.Spread, err error) {
		r, err = c.Admin.Status(ctx, &emptypb.Empty{})
		return r.GetSpreads(), err
	})
	if err != nil {
		return err
	}
	result := clusterJSON{
		Leader: r.Leader, Epoch: r.Cursor.GetEpoch(), Seq: r.Cursor.GetSeq(), SpareCoordinators: r.SpareCoordinators,
		BaseURL: r.BaseUrl, Releases: r.Releases, LiveBytes: r.LiveBytes,
		Members: each(r.Members, memberOf), Spreads: each(r.Spreads, spreadOf),
		ByCarrier: each(r.ByCarrier, downloadsOf), ByRelease: each(r.ByRelease, downloadsOf),
		IDCs: each(r.Idcs, func(s *pb.IDCStatus) idcJSON {
			return idcJSON{s.Idc, s.Nodes, s.NodesUp, s.Entered, s.Repeated, s.Stored}
		}),
	}
	return report(a, result, func() { a.sayCluster(result) })
}

func (a *app) sayCluster(s clusterJSON) {
	var t screen.Table
	t.Add("coordinators", upOf(s.Members, "coordinator")+", "+s.leadership())
	t.Add("nodes", upOf(s.Members, "node")+" in "+count(len(s.IDCs), "IDC"))
	t.Add("releases", fmt.Sprintf("%d, %s live", s.Releases, size(s.LiveBytes)))
	t.Add("url", s.BaseURL)
	a.table(&t)
	section(a, s.IDCs, func(i idcJSON) []string {
		return []string{i.IDC, fmt.Sprintf("%d/%d", i.NodesUp, i.Nodes), size(i.Stored), size(i.Entered), size(i.Repeated)}
	}, "IDC", ">UP", ">STORED", ">ENTERED", ">REPEATED")
	troubled := slices.DeleteFunc(slices.Clone(s.Members), func(m memberJSON) bool { return m.Up && !m.Draining && m.Trouble == "" })
	section(a, troubled, func(m memberJSON) []string { return []string{m.Name, m.state(), m.Trouble} }, "MEMBER", "STATE", "TROUBLE")
	for _, spread := range s.Spreads {
		a.say("")
		a.saySpread(spread, "")
	}
	a.sayDownloads("CARRIER", s.ByCarrier)
	a.sayDownloads("RELEASE", s.ByRelease)
}

func (s clusterJSON) leadership() string {
	switch {
	case s.SpareCoordinators < 0:
		return "NO QUORUM: downloads go on, but nothing can change until most are back"
	case s.Leader == "":
		return "electing a leader"
	case s.SpareCoordinators == 0:
		return "led by " + s.Leader + "; changes stop if one fails"
	}
	return "led by " + s.Leader + "; survives " + count(s.SpareCoordinators, "more failure")
}

func upOf(members []memberJSON, role string) string {
	up, all := 0, 0
	for _, m := range members {
		if m.Role == role {
			if all++; m.Up {
				up++
			}
		}
	}
	return fmt.Sprintf("%d of %d up", up, all)
}

func (a *app) sayDownloads(title string, list []downloadsJSON) {
	section(a, list, func(d downloadsJSON) []string {
		return []string{orDash(d.Name), number(d.Downloads), size(d.Bytes)}
	}, title, ">DOWNLOADS", ">SENT")
}
