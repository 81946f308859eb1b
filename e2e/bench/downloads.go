//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path"
	"strconv"
	"strings"

	"spate/e2e/harness"
)

const (
	manyConnections = 64
	fewConnections  = 8
)

var downloadScenarios = []scenario{
	{
		name: "redirects", about: "302s with the embedded IP table, 100,000 files and 1,000 nodes; nginx has a fixed map",
		payload: randomTree(100_000, 64),
		entrants: entrants{
			spate: onLoopback(harness.Shape{Coordinators: []harness.Spec{onOneCore}}, spateRedirects),
			nginx: nginxRedirects,
		},
		targets: []target{shareOf(nginx, requestRate, 0.35)},
	},
	{
		name: "big-downloads", about: "a 64 MiB file from one node",
		payload:  randomFile(64 * mib),
		entrants: entrants{spate: spateFiles(fewConnections), nginx: nginxFiles(fewConnections)},
		targets:  []target{shareOf(nginx, byteRate, 0.95)},
	},
	{
		name: "small-downloads", about: "1,000 files of 16 KiB from one node",
		payload:  randomTree(1000, 16*kib),
		entrants: entrants{spate: spateFiles(manyConnections), nginx: nginxFiles(manyConnections)},
		targets:  []target{shareOf(nginx, requestRate, 0.35)},
	},
	{
		name: "crowd", about: "10,000 downloads of 1 MiB from one node, all open at once",
		payload:  crowdFile,
		entrants: entrants{spate: onLoopback(harness.Grid(1, 1, 1), serveCrowd)},
		targets:  []target{atMost(nodeRSS, 512)},
	},
}

// onOneCore is a daemon that is about to be pinned, and that believes the client
// addresses in wrk's requests.
var onOneCore = harness.Spec{Env: []string{"GOMAXPROCS=1"}, Flags: []string{"--trusted-proxy", "127.0.0.0/8"}}

// load pins a daemon to one core, and runs wrk against it from the other.
func (c *cluster) load(ctx context.Context, d *harness.Daemon, connections int) (sample, error) {
	if _, err := output(exec.CommandContext(ctx, "taskset", "-acp", serverCore, strconv.Itoa(d.Process().PID()))); err != nil {
		return nil, err
	}
	load, err := c.prepareWrk(d.HTTPAddress(), connections)
	if err != nil {
		return nil, err
	}
	return c.timed(ctx, load)
}

func spateFiles(connections int) measurement {
	shape := harness.Shape{Coordinators: make([]harness.Spec, 1), Nodes: []harness.Spec{onOneCore}}
	shape.Nodes[0].IDC = "idc1"
	return onLoopback(shape, func(ctx context.Context, c *cluster) (sample, error) {
		if _, err := c.deliver(ctx); err != nil {
			return nil, err
		}
		if err := c.verify(ctx, c.payload, release); err != nil {
			return nil, err
		}
		return c.load(ctx, c.Nodes()[0], connections)
	})
}

func spateRedirects(ctx context.Context, c *cluster) (sample, error) {
	if _, err := c.put(ctx, c.payload, release, "--now"); err != nil {
		return nil, err
	}
	fleet, err := c.enrolStandIns(ctx, c.scale.of(1000))
	if err != nil {
		return nil, err
	}
	// wrk takes a 200 for a success too, so the answers are checked on both sides of its run.
	coordinator := c.Coordinators()[0]
	check := func() error {
		if err := fleet.checkUp(ctx); err != nil {
			return err
		}
		return c.checkRedirects(ctx, coordinator.HTTPAddress(), standInURL)
	}
	if err := harness.Until(ctx, check); err != nil {
		return nil, err
	}
	s, err := c.load(ctx, coordinator, manyConnections)
	if err != nil {
		return nil, err
	}
	return s, check()
}

// checkRedirects asks for some files as different clients.
func (t *trial) checkRedirects(ctx context.Context, address, wantPrefix string) error {
	client, files := t.newClient(dialLoopback), t.payload.files
	for i, from := range clientAddresses()[:200] {
		file := harness.EscapePath(path.Join(release, files[i*len(files)/200]))
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+file, nil)
		if err != nil {
			return err
		}
		request.Header.Set("X-Forwarded-For", from.String())
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		to := response.Header.Get("Location")
		if response.StatusCode != http.StatusFound || !strings.HasPrefix(to, wantPrefix) || !strings.HasSuffix(to, file) {
			return fmt.Errorf("GET %s as %s: %s to %q, want a redirect to %s", file, from, response.Status, to, wantPrefix)
		}
	}
	return nil
}
