//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"spate/e2e/harness"
	"spate/e2e/lab"
)

// release is the name that the payload is published under.
const release = "bench/payload"

// labAdmin is the admin port on each host of a lab, whose loopback is its own.
const labAdmin = "127.0.0.1:7480"

// A cluster is Spate in a trial, on loopback or in a lab.
type cluster struct {
	*harness.Cluster
	*trial
	api   *api
	hosts map[netip.Addr]*lab.Host // empty on loopback

	mu      sync.Mutex // guards the sums over the puts so far
	putCPU  time.Duration
	putPeak int64
}

func (n *network) startCluster(ctx context.Context) (*cluster, error) {
	var shape harness.Shape
	flags := []string{"--admin", labAdmin}
	for _, h := range n.centre.Hosts {
		shape.Coordinators = append(shape.Coordinators, harness.Spec{IP: h.Addr, Netns: h.Netns(), Flags: flags})
	}
	for _, h := range n.nodeHosts() {
		shape.Nodes = append(shape.Nodes, harness.Spec{Name: h.Name, IDC: h.Site.Name, IP: h.Addr, Netns: h.Netns(), Flags: flags})
	}
	return n.startSpate(ctx, shape, append(n.nodeHosts(), n.centre.Hosts...)...)
}

// startSpate starts a cluster on the hosts, or without any on loopback.
func (t *trial) startSpate(ctx context.Context, shape harness.Shape, hosts ...*lab.Host) (*cluster, error) {
	shape.Dir = t.dir
	started, err := harness.Start(ctx, shape)
	if err != nil {
		return nil, err
	}
	c := &cluster{Cluster: started, trial: t, hosts: map[netip.Addr]*lab.Host{}}
	t.after(started.Close)
	t.after(c.keepLogs)
	for _, h := range hosts {
		c.hosts[h.Addr] = h
	}
	c.api, err = c.connect(ctx, c.CLI.Token)
	return c, err
}

// dial reaches a daemon from its own host, so no link slows or counts the traffic.
func (c *cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	if h := c.hosts[to.Addr()]; h != nil {
		return h.DialContext(ctx, network, address)
	}
	return dialLoopback(ctx, network, address)
}

// dialLoopback keeps an address that is meant for a lab off the real network.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (c *cluster) keepLogs() error {
	if c.logs == "" {
		return nil
	}
	return together(c.Daemons(), func(_ int, d *harness.Daemon) error {
		return c.keep(c.logs, d.Name+".log", []byte(d.Log()))
	})
}

// keep writes a file that outlives the trial.
func (t *trial) keep(dir, name string, data []byte) error {
	dir = filepath.Join(dir, t.name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), data, 0o644)
}

// put runs `spate put`, and returns its wall time.
func (c *cluster) put(ctx context.Context, p *payload, name string, flags ...string) (time.Duration, error) {
	cmd, err := c.CLI.Command(ctx, append([]string{"put", p.path, name}, flags...)...)
	if err != nil {
		return 0, err
	}
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	start := time.Now()
	process, err := harness.Spawn(cmd)
	if err != nil {
		return 0, err
	}
	if err = process.Wait(); err != nil {
		err = fmt.Errorf("spate put: %w\n%s", err, printed.Bytes()[max(0, printed.Len()-2000):])
	}
	took := time.Since(start)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.putCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	c.putPeak = max(c.putPeak, process.PeakRSS())
	if c.logs != "" {
		err = errors.Join(err, c.keep(c.logs, "put-"+filepath.Base(name)+".log", printed.Bytes()))
	}
	return took, err
}

// publish returns put's wall time, or if put left a node incomplete, the time
// until the last node was done.
func (c *cluster) publish(ctx context.Context, p *payload, name string) (time.Duration, error) {
	start := time.Now()
	took, err := c.put(ctx, p, name)
	if err != nil {
		return 0, err
	}
	late, err := c.awaitNodes(ctx, name)
	if len(late) > 0 {
		c.notef("put returned after %v, before %v held %s; the clock ran on", took, late, name)
		took = time.Since(start)
	}
	return took, err
}

func (c *cluster) deliver(ctx context.Context) (sample, error) {
	took, err := c.publish(ctx, c.payload, release)
	return sample{seconds: took.Seconds()}, err
}

// verify downloads a release from every node, and compares it with the original.
func (c *cluster) verify(ctx context.Context, p *payload, name string) error {
	client := c.newClient(c.dial)
	for _, node := range c.Nodes() {
		if err := p.compare(ctx, overHTTP(client, node.HTTPAddress(), name)); err != nil {
			return fmt.Errorf("%s: %w", node.Name, err)
		}
	}
	return nil
}

func (c *cluster) set(ctx context.Context, key, value string) error {
	_, err := c.CLI.Run(ctx, "config", "set", key, value)
	return err
}
