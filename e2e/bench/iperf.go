//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"spate/e2e/lab"
)

// runIperf sends four BBR streams into each IDC at once, for the payload's line
// time, so that slow start weighs on it as it does on Spate.
func runIperf(ctx context.Context, n *network) (sample, error) {
	for _, site := range n.sites {
		server, err := n.start(site.Hosts[0].Command(ctx, "iperf3", "--server", "--version4", "--interval", "0", "--forceflush"))
		if err != nil {
			return nil, err
		}
		if err := server.await("listening"); err != nil {
			return nil, err
		}
	}
	if err := n.quiesce(ctx); err != nil {
		return nil, err
	}
	duration := strconv.Itoa(int(math.Ceil(lab.LineTime(n.payload.size, n.idcIn).Seconds())))
	rates := make([]float64, len(n.sites))
	err := together(n.sites, func(i int, site *lab.Site) error {
		out, err := output(n.publisher().Command(ctx, "iperf3", "--client", site.Hosts[0].Addr.String(),
			"--congestion", "bbr", "--parallel", "4", "--time", duration, "--json"))
		if err != nil {
			return err
		}
		var summary struct {
			Error string
			End   struct {
				Received struct {
					Rate float64 `json:"bits_per_second"`
				} `json:"sum_received"`
			}
		}
		if err := json.Unmarshal(out, &summary); err != nil {
			return err
		}
		if summary.Error != "" {
			return fmt.Errorf("iperf3: %s", summary.Error)
		}
		rates[i] = summary.End.Received.Rate / 1e6
		return nil
	})
	return sample{goodput: median(rates)}, err
}
