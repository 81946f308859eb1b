//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"spate/e2e/harness"
)

const (
	diskGrowth  metric = "a node's disk growth over the file's size"
	repeatBytes metric = "bytes moved for identical content"
	diskOverUse metric = "a node's disk over the distinct bytes kept"
	speedKept   metric = "download speed over a fresh file's"
)

// All but releases run on loopback. That one needs the router's count for rsync.
var sizeScenarios = []scenario{
	{
		name: "gigabyte", about: "a 1 GiB tar of toolchains to 3 coordinators and 12 nodes, fetched with curl",
		payload:  toolchainTar,
		entrants: entrants{spate: onLoopback(harness.Grid(3, 3, 4), publishForCurl)},
		targets:  []target{memoryWithin(256)},
		timeout:  5 * time.Minute,
	},
	{
		name: "edits", about: "what 20 edits of 128 KiB in 256 MiB cost, and then the same content again",
		payload:  editedFile,
		entrants: entrants{spate: onLoopback(harness.Grid(1, 3, 4), publishEdits)},
		targets:  []target{atMost(copies, 0.02), atMost(diskGrowth, 0.03), atMost(repeatBytes, 0)},
	},
	{
		name: "releases", about: "the tree -new after the tree -old, to one node",
		payload: twoReleases,
		entrants: layout{coordinators: 1, idcs: 1, nodes: 1}.each(map[system]contender{
			spate: runSpate, rsync: tieredRsync("--compress"), rsyncChecksum: tieredRsync("--compress", "--checksum"),
		}),
	},
	{
		name: "churn", about: "100 updates of a 256 MiB file, each of 20 edits of 128 KiB, with no hold on old versions",
		payload:  randomFile(largeSize),
		entrants: entrants{spate: onLoopback(harness.Grid(1, 1, 2), churn)},
		targets:  []target{atMost(diskOverUse, 1.5), atLeast(speedKept, 0.9)},
		timeout:  8 * time.Minute,
	},
	{
		name: "heavy-churn", about: "the same edits in a file of 64 MiB",
		payload:  randomFile(64 * mib),
		entrants: entrants{spate: onLoopback(harness.Grid(1, 1, 2), churn)},
		targets:  []target{atMost(diskOverUse, 1.5), atLeast(speedKept, 0.9)},
		timeout:  8 * time.Minute,
	},
	{
		name: "many-files", about: "200,000 files of 1 KiB to 1 coordinator and 2 nodes",
		payload:  randomTree(200_000, kib),
		entrants: entrants{spate: onLoopback(harness.Grid(1, 1, 2), publishAndVerify)},
		targets:  []target{memoryWithin(512)},
		timeout:  5 * time.Minute,
	},
	{
		name: "huge-file", about: "10 GiB to 1 coordinator and 2 nodes; needs 40 GiB of disk",
		payload:  randomFile(10 * gib),
		entrants: entrants{spate: onLoopback(harness.Grid(1, 1, 2), publishAndVerify)},
		targets:  []target{memoryWithin(512)},
		timeout:  15 * time.Minute,
	},
}

// onLoopback adds the peak memory of the whole run, checking included.
func onLoopback(shape harness.Shape, work func(context.Context, *cluster) (sample, error)) measurement {
	return func(ctx context.Context, t *trial) (sample, error) {
		c, err := t.startSpate(ctx, shape)
		if err != nil {
			return nil, err
		}
		s, err := work(ctx, c)
		if err != nil {
			return nil, err
		}
		return c.addMemory(s), nil
	}
}

// timed waits for quiet, and meters work.
func (c *cluster) timed(ctx context.Context, work func(context.Context) (sample, error)) (sample, error) {
	if err := c.quiesce(ctx); err != nil {
		return nil, err
	}
	return c.meter(ctx, work)
}

func publishAndVerify(ctx context.Context, c *cluster) (sample, error) {
	s, err := c.timed(ctx, c.deliver)
	if err != nil {
		return nil, err
	}
	return s, c.verify(ctx, c.payload, release)
}

func publishForCurl(ctx context.Context, c *cluster) (sample, error) {
	s, err := c.timed(ctx, c.deliver)
	if err != nil {
		return nil, err
	}
	for _, d := range c.Daemons() {
		// A coordinator must redirect once, and a node not at all.
		redirects := "0"
		if slices.Contains(c.Coordinators(), d) {
			redirects = "1"
		}
		const script = `curl -qfsSL --noproxy '*' -w '%{stderr}%{num_redirects}' "$1" 2>"$3" | cmp - "$2" && [ "$(cat "$3")" = "$4" ] || { cat "$3"; exit 1; }`
		curl := exec.CommandContext(ctx, "sh", "-c", script, "sh", d.URL(release), c.payload.path, filepath.Join(c.dir, "curl.out"), redirects)
		if _, err := output(curl); err != nil {
			return nil, fmt.Errorf("%s: %w", d.Name, err)
		}
	}
	return s, nil
}

func publishEdits(ctx context.Context, c *cluster) (sample, error) {
	if _, err := c.publish(ctx, c.payload.previous, release); err != nil {
		return nil, err
	}
	var s sample
	entered, grown, err := c.cost(ctx, func() (err error) {
		s, err = c.timed(ctx, c.deliver)
		return err
	})
	if err != nil {
		return nil, err
	}
	s[copies], s[diskGrowth] = entered/float64(c.payload.size), grown/float64(c.payload.size)
	s[repeatBytes], _, err = c.cost(ctx, func() error {
		_, err := c.deliver(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, c.verify(ctx, c.payload, release)
}

// cost returns the most bytes that work brings into an IDC, and onto a node's disk.
func (c *cluster) cost(ctx context.Context, work func() error) (entered, grown float64, err error) {
	idcs, disks, err := c.totals(ctx)
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, 0, err
	}
	idcsAfter, disksAfter, err := c.totals(ctx)
	return largestRise(idcs, idcsAfter), largestRise(disks, disksAfter), err
}

func (c *cluster) totals(ctx context.Context) (idcs, disks map[string]int64, err error) {
	disks = map[string]int64{}
	for _, node := range c.Nodes() {
		if disks[node.Name], err = node.DiskUse(); err != nil {
			return nil, nil, err
		}
	}
	idcs, err = c.reportedEntry(ctx)
	return idcs, disks, err
}

func largestRise(before, after map[string]int64) (rise float64) {
	for key := range after {
		rise = max(rise, float64(after[key]-before[key]))
	}
	return rise
}
