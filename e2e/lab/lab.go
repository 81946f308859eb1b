//go:build linux

// Package lab builds a small internet on one Linux machine: sites of hosts,
// each host a network namespace, joined by one router. Nothing in a lab is
// attached to anything outside it. It needs root, iproute2 and nftables.
//
//	host ── link ──┐
//	host ── link ──┴─ site's bridge ── uplink ── router ── other sites
package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"spate/internal/units"
)

// Rates of links. A zero rate leaves a link unshaped.
const (
	Mbit units.Rate = 1_000_000 / 8
	Gbit            = 1000 * Mbit
)

// maxCount bounds sites, and hosts in a site: each is one byte of an address.
const maxCount = 250

// Plan describes one site.
type Plan struct {
	Name     string
	Hosts    int
	HostRate units.Rate // of each host's link, each way
	Uplink   units.Rate // of the link to the router, each way

	// The uplink runs through this process if either of these is set.
	RoundTrip time.Duration
	Loss      float64 // the share of packets dropped, each way
}

// Lab is a running network.
type Lab struct {
	Sites []*Site // in the order of their plans

	router   namespace
	switches namespace // holds every site's bridge
	janitor  *janitor
	wires    []*slowWire
}

// Site is a group of hosts behind one uplink.
type Site struct {
	Name  string
	Hosts []*Host

	lab     *Lab
	plan    Plan
	device  string // the uplink's name at both of its ends
	gateway netip.Addr
}

// Available says why a lab cannot be built here, if it cannot.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("the network lab needs root")
	}
	for _, program := range []string{"ip", "tc", "nft", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("the network lab needs iproute2, nftables and util-linux: %w", err)
		}
	}
	return nil
}

// New builds a lab. It goes away, with every process in it, at Close or when
// this process ends in any way.
func New(plans ...Plan) (*Lab, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	l, err := layOut(plans)
	if err != nil {
		return nil, err
	}
	if l.janitor, err = startJanitor(l.namespaces()); err != nil {
		return nil, err
	}
	if err := l.build(); err != nil {
		return nil, errors.Join(fmt.Errorf("build the lab: %w", err), l.Close())
	}
	return l, nil
}

// layOut names and numbers everything. Site i has the network 10.0.i.0/24.
func layOut(plans []Plan) (*Lab, error) {
	if len(plans) < 1 || len(plans) > maxCount {
		return nil, fmt.Errorf("a lab has 1 to %d sites, not %d", maxCount, len(plans))
	}
	prefix := "spate-" + strings.ToLower(rand.Text()[:8]) + "-"
	l := &Lab{router: namespace(prefix + "router"), switches: namespace(prefix + "switches")}
	for i, plan := range plans {
		if plan.Hosts < 1 || plan.Hosts > maxCount {
			return nil, fmt.Errorf("site %q: a site has 1 to %d hosts, not %d", plan.Name, maxCount, plan.Hosts)
		}
		site := &Site{
			Name: plan.Name, lab: l, plan: plan,
			device: fmt.Sprintf("s%d", i), gateway: netip.AddrFrom4([4]byte{10, 0, byte(i), 1}),
		}
		addr := site.gateway
		for n := range plan.Hosts {
			addr = addr.Next()
			port := fmt.Sprintf("%sh%d", site.device, n)
			site.Hosts = append(site.Hosts, &Host{
				Name: fmt.Sprintf("%s-%d", plan.Name, n+1), Addr: addr, Site: site,
				ns: namespace(prefix + port), port: port,
			})
		}
		l.Sites = append(l.Sites, site)
	}
	return l, nil
}

// Hosts returns the hosts of all sites.
func (l *Lab) Hosts() (hosts []*Host) {
	for _, site := range l.Sites {
		hosts = append(hosts, site.Hosts...)
	}
	return hosts
}

func (l *Lab) namespaces() []namespace {
	all := []namespace{l.router, l.switches}
	for _, host := range l.Hosts() {
		all = append(all, host.ns)
	}
	return all
}

// Close kills the processes in the lab and removes it.
func (l *Lab) Close() error {
	for _, wire := range l.wires {
		wire.close()
	}
	return l.janitor.sweep()
}
