//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"spate/e2e/lab"
	"spate/internal/units"
)

// A layout is the shape of a lab: a centre and equal IDCs.
type layout struct {
	coordinators, idcs, nodes   int
	visitors                    int // more hosts in each IDC, that run no node
	hostRate, centreRate, idcIn units.Rate
	roundTrip                   time.Duration
	loss                        float64
}

var (
	standard = layout{coordinators: 1, idcs: 3, nodes: 4, hostRate: lab.Gbit, centreRate: lab.Gbit, idcIn: 100 * lab.Mbit}
	unshaped = layout{coordinators: 1, idcs: 3, nodes: 4}
)

func (l layout) with(change func(*layout)) layout {
	change(&l)
	return l
}

// A network is a trial in a lab.
type network struct {
	*trial
	layout
	centre *lab.Site
	sites  []*lab.Site // the IDCs
}

// A contender is a measurement that needs a lab.
type contender func(context.Context, *network) (sample, error)

// run gives a contender a fresh lab, so no run inherits the kernel's memory of
// another's connections.
func (l layout) run(c contender) measurement {
	return func(ctx context.Context, t *trial) (sample, error) {
		plans := []lab.Plan{{Name: "centre", Hosts: l.coordinators, HostRate: l.hostRate, Uplink: l.centreRate}}
		for i := range l.idcs {
			plans = append(plans, lab.Plan{
				Name: fmt.Sprintf("idc%d", i+1), Hosts: l.nodes + l.visitors,
				HostRate: l.hostRate, Uplink: l.idcIn, RoundTrip: l.roundTrip, Loss: l.loss,
			})
		}
		built, err := lab.New(plans...)
		if err != nil {
			return nil, err
		}
		t.after(built.Close)
		return c(ctx, &network{trial: t, layout: l, centre: built.Sites[0], sites: built.Sites[1:]})
	}
}

func (l layout) each(contenders map[system]contender) entrants {
	e := entrants{}
	for sys, c := range contenders {
		e[sys] = l.run(c)
	}
	return e
}

func (n *network) publisher() *lab.Host { return n.centre.Hosts[0] }

func (n *network) nodeHosts() (hosts []*lab.Host) {
	for _, site := range n.sites {
		hosts = append(hosts, site.Hosts[:n.nodes]...)
	}
	return hosts
}

// entered returns the bytes that the router has sent into the average IDC.
func (n *network) entered() (float64, error) {
	var total int64
	for _, site := range n.sites {
		bytes, err := site.Entered()
		if err != nil {
			return 0, err
		}
		total += bytes
	}
	return float64(total) / float64(len(n.sites)), nil
}

// race waits for quiet, and adds the router's count to what deliver measures.
func (n *network) race(ctx context.Context, deliver func() (sample, error)) (sample, error) {
	if err := n.quiesce(ctx); err != nil {
		return nil, err
	}
	before, err := n.entered()
	if err != nil {
		return nil, err
	}
	s, err := deliver()
	if err != nil {
		return nil, err
	}
	after, err := n.entered()
	s[copies] = (after - before) / float64(n.payload.size)
	switch {
	case n.payload.previous != nil:
		s[enteredMiB] = (after - before) / mib
	case n.idcIn > 0:
		s[lineTime] = lab.LineTime(n.payload.size, n.idcIn).Seconds()
	}
	return s, err
}

// store is the directory that holds a peer's copy on a host.
func (n *network) store(h *lab.Host) string {
	if h == n.publisher() {
		return filepath.Dir(n.payload.path)
	}
	return filepath.Join(n.dir, h.Name)
}

// makeStores gives each node a directory, with the previous payload if there is one.
func (n *network) makeStores(ctx context.Context) error {
	for _, h := range n.nodeHosts() {
		if err := os.Mkdir(n.store(h), 0o755); err != nil {
			return err
		}
		if previous := n.payload.previous; previous != nil {
			// Links will do, because rsync replaces a file and never writes into it.
			if _, err := output(exec.CommandContext(ctx, "cp", "-al", previous.path, n.store(h))); err != nil {
				return err
			}
		}
	}
	return nil
}

// racePeer times a peer's delivery into the stores, and then checks them.
func (n *network) racePeer(ctx context.Context, deliver func() error) (sample, error) {
	s, err := n.race(ctx, func() (sample, error) {
		start := time.Now()
		err := deliver()
		return sample{seconds: time.Since(start).Seconds()}, err
	})
	if err != nil {
		return nil, err
	}
	for _, h := range n.nodeHosts() {
		if err := n.payload.compare(ctx, onDisk(n.store(h))); err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
	}
	return s, nil
}

// allHosts returns the publisher, and then the nodes.
func (n *network) allHosts() []*lab.Host { return slices.Insert(n.nodeHosts(), 0, n.publisher()) }
