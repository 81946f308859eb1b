package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator"
	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/iplib"
	"spate/node"
	"spate/proto/pb"
)

const (
	devCoordinator = "coordinator"
	devCapacity    = 10e9 / 8 // bytes a second: loopback is fast
	devStartWithin = time.Minute
	devPoll        = 20 * time.Millisecond
	firstPrivateAS = 64512
)

// devCluster is a coordinator and its nodes inside this process.
type devCluster struct {
	dir         string
	idcs, nodes int
	log         *slog.Logger

	mu    sync.Mutex
	ports devPorts
}

// devPorts is kept in the data directory, so that URLs survive a restart.
type devPorts struct {
	Format  int                         `json:"format"`
	Daemons map[string]daemon.Addresses `json:"daemons"`
}

func (d *devCluster) portsPath() string { return filepath.Join(d.dir, "ports.json") }
func (d *devCluster) tokenPath() string { return filepath.Join(d.dir, devCoordinator, "admin.token") }

func (d *devCluster) addresses() daemon.Addresses {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ports.Daemons[devCoordinator]
}

// run starts the cluster and calls use, whose context ends if a daemon fails.
// Then it stops the cluster.
func (d *devCluster) run(ctx context.Context, use func(context.Context, *client.Client, token.Token) error) (err error) {
	d.ports = devPorts{savedFormat, map[string]daemon.Addresses{devCoordinator: coordinatorPorts}}
	if err := readJSON(d.portsPath(), &d.ports); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The coordinator outlives the nodes, which would otherwise complain.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer func() { err = cmp.Or(context.Cause(ctx), err) }()
	centre, stopCentre := newDevGroup(fail)
	defer stopCentre()
	nodes, stopNodes := newDevGroup(fail)
	defer stopNodes()

	err = d.start(ctx, centre, devCoordinator, func(ctx context.Context, cfg daemon.Config) error {
		return coordinator.Run(ctx, coordinator.Config{Config: cfg})
	})
	if err != nil {
		return err
	}
	text, err := os.ReadFile(d.tokenPath())
	if err != nil {
		return err
	}
	admin, err := parseCredential(string(text), d.tokenPath())
	if err != nil {
		return err
	}
	admin.Addresses = []string{d.addresses().Cluster}
	c := client.New(admin.Token)
	defer c.Close()
	if err := d.startNodes(ctx, nodes, c); err != nil {
		return err
	}
	if err := writeJSON(d.portsPath(), d.ports); err != nil {
		return err
	}
	return use(ctx, c, admin.Token)
}

// devGroup runs a daemon until the group is stopped.
type devGroup func(name string, run func(context.Context) error)

func newDevGroup(fail func(error)) (_ devGroup, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	return func(name string, run func(context.Context) error) {
		running.Go(func() {
			if err := run(ctx); err != nil {
				fail(fmt.Errorf("%s: %w", name, err))
			}
		})
	}, func() { cancel(); running.Wait() }
}

// start returns once the daemon serves.
func (d *devCluster) start(ctx context.Context, group devGroup, name string, run func(context.Context, daemon.Config) error) error {
	d.mu.Lock()
	last := d.ports.Daemons[name]
	d.mu.Unlock()
	ready := make(chan daemon.Addresses, 1)
	cfg := daemon.Config{
		Data: filepath.Join(d.dir, name), Name: name, Log: d.log.With("daemon", name),
		Listen: loopback(last.Cluster), HTTP: loopback(last.HTTP),
		OnReady: func(at daemon.Addresses) { ready <- at },
	}
	if name == devCoordinator {
		cfg.Admin = loopback(last.Admin)
		// Nodes that have joined know the coordinator by this address only.
		if _, err := os.Stat(d.portsPath()); err == nil {
			cfg.Listen = last.Cluster
		}
	}
	group(name, func(ctx context.Context) error { return run(ctx, cfg) })
	select {
	case at := <-ready:
		d.mu.Lock()
		defer d.mu.Unlock()
		d.ports.Daemons[name] = at
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// loopback returns the port of wanted on 127.0.0.1 if it is free, or else port 0.
func loopback(wanted string) string {
	if _, port, err := net.SplitHostPort(wanted); err == nil {
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
			return l.Addr().String()
		}
	}
	return "127.0.0.1:0"
}

func (d *devCluster) startNodes(ctx context.Context, group devGroup, c *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, devStartWithin)
	defer cancel()
	join, err := c.Admin.CreateToken(ctx, &pb.CreateTokenRequest{Role: string(cluster.Node)})
	if err != nil {
		return err
	}
	var starting errgroup.Group
	for i := range d.idcs {
		idc := fmt.Sprintf("idc%d", i+1)
		carrier := fmt.Sprintf("AS%d", firstPrivateAS+i)
		if i < len(knownCarriers) {
			carrier = knownCarriers[i]
		}
		run := func(ctx context.Context, cfg daemon.Config) error {
			cfg.Join = join.Token
			return node.Run(ctx, node.Config{
				Config: cfg, IDC: cluster.IDC(idc), Carriers: []iplib.Carrier{iplib.Carrier(carrier)}, Capacity: devCapacity,
			})
		}
		for n := range d.nodes {
			starting.Go(func() error { return d.start(ctx, group, fmt.Sprintf("%s-node%d", idc, n+1), run) })
		}
	}
	if err := cmp.Or(starting.Wait(), d.awaitNodes(ctx, c)); err != nil {
		return fmt.Errorf("start the nodes: %w", err)
	}
	return nil
}

// awaitNodes waits until the coordinator has heard from all the nodes.
func (d *devCluster) awaitNodes(ctx context.Context, c *client.Client) error {
	for {
		r, err := c.Admin.Status(ctx, &emptypb.Empty{})
		up := 0
		for _, idc := range r.GetIdcs() {
			up += int(idc.NodesUp)
		}
		if err != nil || up >= d.idcs*d.nodes {
			return err
		}
		if err := wire.Sleep(ctx, devPoll); err != nil {
			return err
		}
	}
}
