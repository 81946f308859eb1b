package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/internal/screen"
	"spate/proto/pb"
)

type whereJSON struct {
	IP          string          `json:"ip"`
	Carrier     string          `json:"carrier"`
	ASN         uint32          `json:"asn"`
	Region      string          `json:"region"`
	CarrierFrom string          `json:"carrier_from"`
	RegionFrom  string          `json:"region_from"`
	Steps       []string        `json:"steps"`
	Candidates  []candidateJSON `json:"candidates"`
	Node        string          `json:"node"`
	URL         string          `json:"url"`
}

type candidateJSON struct {
	Name        string   `json:"name"`
	IDC         string   `json:"idc"`
	Carriers    []string `json:"carriers"`
	Region      string   `json:"region"`
	Utilisation float64  `json:"utilisation"`
	Verdict     string   `json:"verdict"`
}

func (a *app) whereCommand() *cobra.Command {
	return a.reports(a.calls(&cobra.Command{
		Use:     "where IP [PATH]",
		Short:   "Explain which node a downloader would be sent to",
		Long:    "Show an address's carrier and region, and each step of choosing its node. With PATH, only\nnodes that hold that file count.",
		Example: "  spate where 202.96.128.86\n  spate where 240e::1 games/client.zip",
		Args:    operands(1, 2),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		r, err := c.Admin.Where(ctx, &pb.WhereRequest{Ip: args[0], Path: optional(args, 1)})
		if err != nil {
			return err
		}
		result := whereJSON{
			IP: args[0], Carrier: r.Carrier, ASN: r.Asn, Region: r.Region, CarrierFrom: r.CarrierFrom, RegionFrom: r.RegionFrom,
			Steps: orEmpty(r.Steps), Node: r.Node, URL: r.Url,
			Candidates: each(r.Candidates, func(c *pb.Candidate) candidateJSON {
				return candidateJSON{c.Name, c.Idc, orEmpty(c.Carriers), c.Region, c.Utilisation, c.Verdict}
			}),
		}
		return report(a, result, func() { a.sayWhere(result) })
	}))
}

func (a *app) sayWhere(w whereJSON) {
	known := func(what, from string) string {
		if what == "" {
			return "unknown"
		}
		return what + ", from " + from
	}
	carrier := w.Carrier
	if as := fmt.Sprintf("AS%d", w.ASN); w.ASN != 0 && as != carrier {
		carrier += " (" + as + ")"
	}
	var t screen.Table
	t.Add("carrier", known(carrier, w.CarrierFrom))
	t.Add("region", known(w.Region, w.RegionFrom))
	label := "choice"
	for _, step := range w.Steps {
		t.Add(label, step)
		label = ""
	}
	t.Add("node", cmp.Or(w.Node, "none: the coordinator serves it"))
	if w.URL != "" {
		t.Add("url", w.URL)
	}
	a.table(&t)
	section(a, w.Candidates, func(c candidateJSON) []string {
		return []string{c.Name, c.IDC, orDash(strings.Join(c.Carriers, ",")), orDash(c.Region), percent(c.Utilisation), c.Verdict}
	}, "NODE", "IDC", "CARRIERS", "REGION", ">LOAD", "VERDICT")
}
