//go:build linux

package fault

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"spate/e2e/harness"
	"spate/e2e/lab"
	"spate/internal/units"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// layout is what a world is made of.
type layout struct {
	coordinators, idcs, nodesEach int

	network bool       // each daemon has a host in a lab
	uplink  units.Rate // of each IDC in the lab
	disks   bool       // each daemon has a disk
}

// world is a cluster and what it runs on.
type world struct {
	*harness.Cluster
	t     *testing.T
	ctx   context.Context
	http  *http.Client // follows no redirects
	lab   *lab.Lab
	hosts map[*harness.Daemon]*lab.Host
	disks map[*harness.Daemon]disk
}

// newWorld starts a cluster, or skips the test if this machine cannot lay it out.
func newWorld(t *testing.T, l layout) *world {
	t.Helper()
	if err := lab.Available(); l.network && err != nil {
		harness.Unable(t, err.Error())
	}
	if err := disksAvailable(); l.disks && err != nil {
		harness.Unable(t, err.Error())
	}
	transport := &http.Transport{DisableKeepAlives: true}
	w := &world{
		t: t, ctx: t.Context(), hosts: map[*harness.Daemon]*lab.Host{}, disks: map[*harness.Daemon]disk{},
		http: &http.Client{Transport: transport, Timeout: harness.Patience, CheckRedirect: func(*http.Request, []*http.Request) error {
			return http.ErrUseLastResponse
		}},
	}
	shape := harness.Grid(l.coordinators, l.idcs, l.nodesEach)
	var specs []*harness.Spec // in the order of Cluster.Daemons
	for _, group := range [][]harness.Spec{shape.Coordinators, shape.Nodes} {
		for i := range group {
			specs = append(specs, &group[i])
		}
	}
	var hosts []*lab.Host
	var disks []disk
	if l.network {
		hosts = w.layNetwork(l, specs)
	}
	if l.disks {
		disks = layDisks(t, specs)
	}

	w.Cluster = harness.New(t, shape)
	for i, d := range w.Daemons() {
		if l.network {
			w.hosts[d] = hosts[i]
		}
		if l.disks {
			w.disks[d] = disks[i]
		}
	}
	if l.network {
		users := hosts[len(specs)]
		w.CLI.Netns, transport.DialContext = users.Netns(), users.DialContext
	}
	return w
}

// layNetwork returns a host for each spec, and then one for the users.
func (w *world) layNetwork(l layout, specs []*harness.Spec) []*lab.Host {
	plans := []lab.Plan{{Name: "centre", Hosts: l.coordinators}}
	for i := range l.idcs {
		plans = append(plans, lab.Plan{Name: fmt.Sprint("idc", i+1), Hosts: l.nodesEach, Uplink: l.uplink})
	}
	var err error
	w.lab, err = lab.New(append(plans, lab.Plan{Name: "users", Hosts: 1})...)
	w.check(err)
	w.t.Cleanup(func() { w.check(w.lab.Close()) })
	hosts := w.lab.Hosts()
	for i, spec := range specs {
		spec.IP, spec.Netns = hosts[i].Addr, hosts[i].Netns()
	}
	return hosts
}

func layDisks(t *testing.T, specs []*harness.Spec) (disks []disk) {
	shelf := newShelf(t)
	for i, spec := range specs {
		d := disk(filepath.Join(shelf, strconv.Itoa(i)))
		harness.Check(t, d.create())
		spec.Data, disks = d.data(), append(disks, d)
	}
	return disks
}

func (w *world) check(err error) {
	w.t.Helper()
	harness.Check(w.t, err)
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	harness.Eventually(w.t, check)
}

func (w *world) spate(args ...string) {
	w.t.Helper()
	_, err := w.CLI.Run(w.ctx, args...)
	w.check(err)
}

func (w *world) leader() *harness.Daemon {
	w.t.Helper()
	leader, err := w.Leader(w.ctx)
	w.check(err)
	return leader
}

func (w *world) status() *harness.Status {
	w.t.Helper()
	status, err := w.Status(w.ctx)
	w.check(err)
	return status
}

func (w *world) settle() {
	w.t.Helper()
	w.check(w.Settled(w.ctx))
}

func (w *world) start(daemons ...*harness.Daemon) {
	w.t.Helper()
	w.check(harness.StartAll(w.ctx, daemons...))
}

func kill(daemons ...*harness.Daemon) {
	for _, d := range daemons {
		d.Kill()
	}
}

func without(daemons []*harness.Daemon, one *harness.Daemon) []*harness.Daemon {
	return slices.DeleteFunc(slices.Clone(daemons), func(d *harness.Daemon) bool { return d == one })
}
