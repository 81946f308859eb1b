package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/proto/pb"
)

type routeJSON struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (a *app) routeCommand() *cobra.Command {
	return family("route", "Let one IDC fetch from another",
		a.reports(a.calls(&cobra.Command{
			Use:     "add FROM TO",
			Short:   "Let IDC TO fetch from IDC FROM",
			Long:    "Let IDC TO fetch from IDC FROM as well as from the coordinators. A route goes one way.",
			Example: "  spate route add beijing shanghai",
			Args:    operands(2, 2),
		}, a.setRoute(true, "%s may now fetch from %s."))),
		a.reports(a.calls(&cobra.Command{
			Use:     "rm FROM TO",
			Short:   "Close a route",
			Example: "  spate route rm beijing shanghai",
			Args:    operands(2, 2),
		}, a.setRoute(false, "%s no longer fetches from %s."))),
		a.reports(a.calls(&cobra.Command{
			Use:     "ls",
			Short:   "List the open routes",
			Example: "  spate route ls",
			Args:    operands(0, 0),
		}, a.listRoutes)),
	)
}

func (a *app) setRoute(open bool, done string) call {
	return func(ctx context.Context, c *client.Client, args []string) error {
		o, err := c.Admin.SetRoute(ctx, &pb.SetRouteRequest{Route: &pb.Route{From: args[0], To: args[1]}, Open: open})
		if err != nil {
			return err
		}
		return a.changed(o, done, args[1], args[0])
	}
}

func (a *app) listRoutes(ctx context.Context, c *client.Client, _ []string) error {
	r, err := c.Admin.ListRoutes(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	routes := each(r.Routes, func(r *pb.Route) routeJSON { return routeJSON{r.From, r.To} })
	return report(a, routes, func() {
		listing(a, routes, "No routes: each IDC fetches only from the coordinators.",
			func(r routeJSON) []string { return []string{r.From, r.To} }, "FROM", "TO")
	})
}
