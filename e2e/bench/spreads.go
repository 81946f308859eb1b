//go:build linux

package main

import (
	"context"
	"maps"

	"spate/e2e/lab"
)

const largeSize = 256 * mib

var spreadScenarios = []scenario{
	{
		name: "large", about: "256 MiB of random bytes to 3 IDCs of 4 nodes, behind 100 Mbit/s each",
		payload:  randomFile(largeSize),
		entrants: standard.each(field(map[system]contender{ctorrent: runCtorrent})),
		targets:  []target{withinLineTime(1.02), atMost(copies, 1.02), fasterThan(2, libtorrent)},
	},
	{
		name: "small", about: "1 MiB of random bytes",
		payload:  randomFile(mib),
		entrants: standard.each(field(map[system]contender{ctorrent: runCtorrent})),
		targets:  []target{fasterThan(1, ctorrent)},
	},
	{
		name: "tree", about: "5,000 files of 16 KiB",
		payload:  randomTree(5000, 16*kib),
		entrants: standard.each(field(nil)),
		targets:  []target{withinLineTime(1.12)},
	},
	{
		name: "real", about: "the Go toolchain's directory",
		payload: goToolchain,
		entrants: standard.each(map[system]contender{
			spate: runSpate, wired: runLibtorrent(throughGateways), rsync: tieredRsync("--compress", "--zc=zstd"),
		}),
		targets: []target{fasterThan(2, wired, rsync), atMost(copies, 0.33)},
	},
	{
		name: "update", about: "256 MiB again, after 20 inserts, cuts and overwrites of 128 KiB",
		payload:  editedFile,
		entrants: standard.each(map[system]contender{spate: runSpate, rsync: tieredRsync()}),
		targets:  []target{fasterThan(3, rsync), atMost(copies, 0.02)},
	},
	{
		name: "thin-centre", about: "128 MiB from a centre behind 100 Mbit/s, with routes between the IDCs",
		payload: randomFile(128 * mib),
		entrants: standard.with(func(l *layout) { l.centreRate = 100 * lab.Mbit }).
			each(field(map[system]contender{spate: runSpateWithRoutes})),
		targets: []target{withinLineTime(1.25), atMost(copies, 1.02), fasterThan(2, libtorrent, wired, rsync)},
	},
	{
		name: "unshaped", about: "256 MiB with no limit on any link, so bound by CPU",
		payload:  randomFile(largeSize),
		entrants: unshaped.each(field(nil)),
		targets:  []target{fasterThan(1.25, libtorrent, wired)},
	},
}

// field returns the usual contenders, with changes.
func field(changes map[system]contender) map[system]contender {
	all := map[system]contender{
		spate: runSpate, libtorrent: runLibtorrent(everyone), wired: runLibtorrent(throughGateways), rsync: tieredRsync(),
	}
	maps.Copy(all, changes)
	return all
}

func runSpate(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	if previous := n.payload.previous; previous != nil {
		if _, err := c.publish(ctx, previous, release); err != nil {
			return nil, err
		}
	}
	return n.raceSpate(ctx, c, c.deliver)
}

func runSpateWithRoutes(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	for _, from := range n.sites {
		for _, to := range n.sites {
			if from == to {
				continue
			}
			if _, err := c.CLI.Run(ctx, "route", "add", from.Name, to.Name); err != nil {
				return nil, err
			}
		}
	}
	return n.raceSpate(ctx, c, c.deliver)
}

// raceSpate meters a delivery of the payload, and then checks every node's copy.
func (n *network) raceSpate(ctx context.Context, c *cluster, deliver func(context.Context) (sample, error)) (sample, error) {
	s, err := n.race(ctx, func() (sample, error) { return c.meter(ctx, deliver) })
	if err != nil {
		return nil, err
	}
	err = c.verify(ctx, n.payload, release)
	return c.addMemory(s), err
}
