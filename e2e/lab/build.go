//go:build linux

package lab

import (
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"spate/internal/units"
)

const hostDevice = "eth0"

func (l *Lab) build() error {
	if err := l.createNamespaces(); err != nil {
		return err
	}
	if err := l.createLinks(); err != nil {
		return err
	}
	var g errgroup.Group
	g.Go(l.configureRouter)
	g.Go(l.configureSwitches)
	for _, host := range l.Hosts() {
		g.Go(host.configure)
	}
	return g.Wait()
}

func (l *Lab) createNamespaces() error {
	var s script
	for _, ns := range l.namespaces() {
		s.add("netns add %s", ns)
	}
	if err := s.feed("ip", "-batch", "-"); err != nil {
		return err
	}
	// Without IPv6 an idle lab is silent, so its counters show only the work.
	for _, ns := range l.namespaces() {
		if err := ns.sysctl("net/ipv6/conf/default/disable_ipv6", "1"); err != nil {
			return err
		}
	}
	return nil
}

// createLinks makes each device directly in the namespace where it belongs.
func (l *Lab) createLinks() error {
	const veth = "link add %s netns %s type veth peer name %s netns %s"
	var s script
	for _, site := range l.Sites {
		for _, host := range site.Hosts {
			s.add(veth, hostDevice, host.ns, host.port, l.switches)
		}
		if site.plan.RoundTrip == 0 && site.plan.Loss == 0 {
			s.add(veth, site.device, l.router, site.device, l.switches)
			continue
		}
		wire, err := newSlowWire(l.router, l.switches, site.device, site.plan.RoundTrip/2, site.plan.Loss)
		if err != nil {
			return err
		}
		l.wires = append(l.wires, wire)
	}
	return l.router.ip(s)
}

func (l *Lab) configureRouter() error {
	var ip, tc script
	for _, site := range l.Sites {
		ip.add("addr add %s/24 dev %s", site.gateway, site.device)
		ip.add("link set %s up", site.device)
		tc.shape(site.device, site.plan.Uplink)
	}
	return errors.Join(l.router.sysctl("net/ipv4/ip_forward", "1"), l.router.tc(tc), l.router.ip(ip))
}

func (l *Lab) configureSwitches() error {
	var ip, tc script
	for _, site := range l.Sites {
		bridge := site.device + "br"
		ip.add("link add %s up type bridge mcast_snooping 0", bridge)
		ip.add("link set %s master %s up", site.device, bridge)
		tc.shape(site.device, site.plan.Uplink)
		for _, host := range site.Hosts {
			ip.add("link set %s master %s up", host.port, bridge)
			tc.shape(host.port, site.plan.HostRate)
		}
	}
	return errors.Join(l.switches.tc(tc), l.switches.ip(ip))
}

func (h *Host) configure() error {
	var ip, tc script
	ip.add("link set lo up")
	ip.add("addr add %s/24 dev %s", h.Addr, hostDevice)
	ip.add("link set %s up", hostDevice)
	ip.add("route add default via %s", h.Site.gateway)
	tc.shape(hostDevice, h.Site.plan.HostRate)
	return errors.Join(h.ns.tc(tc), h.ns.ip(ip))
}

// SetRate reshapes both directions of the host's link.
func (h *Host) SetRate(rate units.Rate) error {
	if rate <= 0 {
		return fmt.Errorf("reshape %s: the rate must be above zero", h.Name)
	}
	var out, in script
	out.shape(hostDevice, rate)
	in.shape(h.port, rate)
	return errors.Join(h.ns.tc(out), h.Site.lab.switches.tc(in))
}

// shape limits what leaves a device. A zero rate leaves the device as it is.
func (s *script) shape(device string, rate units.Rate) {
	if rate > 0 {
		s.add("qdisc replace dev %s root tbf rate %dbit burst 256kb latency 50ms", device, int64(rate)*8)
	}
}
