package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/proto/pb"
)

type memberJSON struct {
	Name          string   `json:"name"`
	ID            string   `json:"id"`
	Role          string   `json:"role"`
	Up            bool     `json:"up"`
	Leader        bool     `json:"leader"`
	Voter         bool     `json:"voter"`
	Draining      bool     `json:"draining"`
	Leaving       bool     `json:"leaving"`
	Trouble       string   `json:"trouble"`
	Address       string   `json:"address"`
	HTTPAddress   string   `json:"http_address"`
	PublicURLs    []string `json:"public_urls"`
	IDC           string   `json:"idc"`
	Carriers      []string `json:"carriers"`
	Region        string   `json:"region"`
	Build         string   `json:"build"`
	Capacity      int64    `json:"capacity"`
	Utilisation   float64  `json:"utilisation"`
	DownloadRate  int64    `json:"download_rate"`
	OpenDownloads int64    `json:"open_downloads"`
	Stored        int64    `json:"stored"`
	Room          int64    `json:"room"`
	Incomplete    int64    `json:"incomplete"`
	FromCentre    int64    `json:"from_centre"`
	FromIDC       int64    `json:"from_idc"`
	FromRoute     int64    `json:"from_route"`
	Downloads     int64    `json:"downloads"`
	DownloadBytes int64    `json:"download_bytes"`
}

func memberOf(s *pb.MemberStatus) memberJSON {
	m, p, load := s.GetMember(), s.GetMember().GetProfile(), s.GetLoad()
	return memberJSON{
		Name: p.GetName(), ID: m.GetId(), Role: m.GetRole(),
		Up: s.Up, Leader: s.Leader, Voter: s.Voter, Draining: m.GetDraining(), Leaving: m.GetLeaving(), Trouble: s.Trouble,
		Address: p.GetAddress(), HTTPAddress: p.GetHttpAddress(), PublicURLs: orEmpty(p.GetPublicUrls()),
		IDC: p.GetIdc(), Carriers: orEmpty(p.GetCarriers()), Region: p.GetRegion(), Build: p.GetBuild(),
		Capacity: p.GetCapacity(), Utilisation: s.Utilisation,
		DownloadRate: load.GetDownloadRate(), OpenDownloads: load.GetOpenDownloads(), Stored: load.GetStored(), Room: load.GetRoom(),
		Incomplete: s.Incomplete, FromCentre: s.FromCentre, FromIDC: s.FromIdc, FromRoute: s.FromRoute,
		Downloads: s.Downloads.GetDownloads(), DownloadBytes: s.Downloads.GetBytes(),
	}
}

func (m memberJSON) state() string {
	switch {
	case !m.Up:
		return "down"
	case m.Leaving:
		return "leaving"
	case m.Draining:
		return "draining"
	case m.Leader:
		return "leader"
	case m.Role == string(cluster.Coordinator) && !m.Voter:
		return "joining"
	}
	return "up"
}

func (m memberJSON) row() []string {
	load, stored, room := "-", "-", "-"
	if m.Up {
		stored, room = size(m.Stored), size(m.Room)
		if m.Role == string(cluster.Node) {
			load = percent(m.Utilisation)
		}
	}
	return []string{
		m.Name, m.Role, m.state(), orDash(m.IDC), orDash(strings.Join(m.Carriers, ",")), m.Address,
		load, stored, room, orDash(m.Build), m.Trouble,
	}
}

func (a *app) memberCommand() *cobra.Command {
	return family("member", "List, drain and remove coordinators and nodes",
		a.reports(a.calls(&cobra.Command{
			Use:     "ls",
			Short:   "List the servers, with their state, load and version",
			Example: "  spate member ls",
			Args:    operands(0, 0),
		}, a.listMembers)),
		a.reports(a.calls(&cobra.Command{
			Use:     "drain NAME",
			Short:   "Send a server no new downloads, and let running ones finish",
			Example: "  spate member drain gz-3",
			Args:    operands(1, 1),
		}, a.drain(true, "%s is draining: it gets no new downloads."))),
		a.reports(a.calls(&cobra.Command{
			Use:     "undrain NAME",
			Short:   "Put a drained server back in service",
			Example: "  spate member undrain gz-3",
			Args:    operands(1, 1),
		}, a.drain(false, "%s is back in service."))),
		a.reports(a.calls(&cobra.Command{
			Use:   "rm NAME",
			Short: "Remove a server from the cluster for good",
			Long: `Remove a server. Its certificate stops working, and it can return only with an empty
data directory. A coordinator leaves once most of the others hold every chunk.`,
			Example: "  spate member rm gz-3",
			Args:    operands(1, 1),
		}, a.removeMember)),
	)
}

func (a *app) listMembers(ctx context.Context, c *client.Client, _ []string) error {
	r, err := c.Admin.Status(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	members := each(r.Members, memberOf)
	return report(a, members, func() {
		a.table(tableOf(members, memberJSON.row,
			"NAME", "ROLE", "STATE", "IDC", "CARRIERS", "ADDRESS", ">LOAD", ">STORED", ">ROOM", "VERSION", "TROUBLE"))
	})
}

func (a *app) drain(draining bool, done string) call {
	return func(ctx context.Context, c *client.Client, args []string) error {
		o, err := c.Admin.Drain(ctx, &pb.DrainRequest{Name: args[0], Draining: draining})
		if err != nil {
			return err
		}
		return a.changed(o, done, args[0])
	}
}

func (a *app) removeMember(ctx context.Context, c *client.Client, args []string) error {
	o, err := c.Admin.RemoveMember(ctx, &pb.RemoveMemberRequest{Name: args[0]})
	if err != nil {
		return err
	}
	return a.changed(o, "Removed %s from the cluster.", args[0])
}
