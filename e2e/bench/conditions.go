//go:build linux

package main

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/e2e/lab"
)

const (
	putSeconds    metric = "put s"
	aloneRate     metric = "downloads alone, Mbit/s"
	besideRate    metric = "downloads beside the spread, Mbit/s"
	cappedRate    metric = "Mbit/s into the capped IDC, with headers"
	urgentSeconds metric = "small put s"

	idcCap = 50 * lab.Mbit
)

var conditionScenarios = []scenario{
	{
		name: "three-coordinators", about: "large, with three coordinators on three hosts",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: standard.with(func(l *layout) { l.coordinators = 3 }).run(runSpate)},
		targets:  []target{withinLineTime(1.06)},
	},
	{
		name: "wide", about: "large, to 2 IDCs of 12 nodes",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: standard.with(func(l *layout) { l.idcs, l.nodes = 2, 12 }).run(runSpate)},
		targets:  []target{withinLineTime(1.06)},
	},
	{
		name: "lossy", about: "large, with a round trip of 100 ms and 0.5% loss each way on the IDCs' links",
		payload: randomFile(largeSize),
		entrants: standard.with(func(l *layout) { l.roundTrip, l.loss = 100*time.Millisecond, 0.005 }).
			each(map[system]contender{spate: runForGoodput, iperf3: runIperf}),
		targets: []target{shareOf(iperf3, goodput, 0.85)},
	},
	{
		name: "slow-node", about: "large, with one node at 10 Mbit/s; the time is that of the other eleven",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: standard.run(runWithSlowNode)},
		targets: []target{{what: "time over its time in large", limit: 1.1, figure: func(v medians) float64 {
			return v.of(spate, seconds) / v.in("large").of(spate, seconds)
		}}},
	},
	{
		name: "busy-node", about: "large, while downloads fill one node's link",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: standard.with(func(l *layout) { l.visitors = 1 }).run(runWithBusyNode)},
		targets: []target{{what: "share of their rate that downloads keep", limit: 0.9, floor: true, figure: func(v medians) float64 {
			return v.of(spate, besideRate) / v.of(spate, aloneRate)
		}}},
	},
	{
		name: "capped", about: "128 MiB, with one IDC capped at 50 Mbit/s",
		payload:  randomFile(128 * mib),
		entrants: entrants{spate: standard.run(runWithCap)},
		targets: []target{{what: "distance from the cap, as a share of it", limit: 0.05, figure: func(v medians) float64 {
			return math.Abs(v.of(spate, cappedRate)/megabits(float64(idcCap), time.Second) - 1)
		}}},
	},
	{
		name: "urgent", about: "a put of 1 MiB, a quarter of the way through large",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: standard.run(runWithUrgentPut)},
		targets:  []target{atMost(urgentSeconds, 2)},
	},
}

func megabits(bytes float64, in time.Duration) float64 { return bytes * 8 / 1e6 / in.Seconds() }

func runForGoodput(ctx context.Context, n *network) (sample, error) {
	s, err := runSpate(ctx, n)
	if err != nil {
		return nil, err
	}
	s[goodput] = megabits(float64(n.payload.size), time.Second) / s[seconds]
	return s, nil
}

// runWithSlowNode watches the API, because put waits a while for the slow node.
// Once put has returned, that node gets its link back to finish in good time.
func runWithSlowNode(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	slow := n.sites[0].Hosts[0]
	if err := slow.SetRate(10 * lab.Mbit); err != nil {
		return nil, err
	}
	return n.raceSpate(ctx, c, func(ctx context.Context) (sample, error) {
		s, err := c.timeAllBut(ctx, slow.Name)
		if err != nil {
			return nil, err
		}
		if err := slow.SetRate(n.hostRate); err != nil {
			return nil, err
		}
		_, err = c.awaitNodes(ctx, release)
		return s, err
	})
}

func (c *cluster) timeAllBut(ctx context.Context, excused string) (sample, error) {
	var took time.Duration
	start := time.Now()
	put := c.background(func() (err error) {
		took, err = c.put(ctx, c.payload, release)
		return err
	})
	finished := sample{} // seconds, by node
	look := func() (bool, error) {
		lacking, err := c.incomplete(ctx, release)
		if status.Code(err) == codes.NotFound { // The upload has not begun.
			return false, nil
		}
		for _, node := range c.Nodes() {
			// While the upload runs, a node can hold all there is and then fall behind again.
			if name := metric(node.Name); node.Name == excused || slices.Contains(lacking, node.Name) {
				delete(finished, name)
			} else if finished[name] == 0 {
				finished[name] = time.Since(start).Seconds()
			}
		}
		return false, err
	}
	if _, err := put.poll(look); err != nil {
		return nil, err
	}
	for {
		if _, err := look(); err != nil {
			return nil, err
		}
		if len(finished) == len(c.Nodes())-1 {
			c.notef("seconds until each node held it: %v", finished)
			return sample{seconds: slices.Max(slices.Collect(maps.Values(finished))), putSeconds: took.Seconds()}, nil
		}
		time.Sleep(pollEvery)
	}
}
