//go:build linux

package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
)

// Host is a machine in a lab.
type Host struct {
	Name string // its site's name and its number there, from 1: "east-2"
	Addr netip.Addr
	Site *Site

	ns   namespace
	port string // the far end of its link, on the site's bridge
}

// Netns returns the name of the host's namespace, for `ip netns exec`.
func (h *Host) Netns() string { return string(h.ns) }

// Command is exec.CommandContext on the host.
func (h *Host) Command(ctx context.Context, argv ...string) *exec.Cmd {
	argv = h.ns.wrap(argv...)
	return exec.CommandContext(ctx, argv[0], argv[1:]...)
}

// Listen opens a TCP port on the host for this process. Port 0 picks a free one.
func (h *Host) Listen(port uint16) (l net.Listener, err error) {
	err = h.ns.enter(func() error {
		l, err = net.Listen("tcp4", netip.AddrPortFrom(h.Addr, port).String())
		return err
	})
	return l, err
}

// DialContext connects from the host, and fits http.Transport. It refuses host
// names, because they would be resolved and dialled from outside the lab.
func (h *Host) DialContext(ctx context.Context, network, address string) (c net.Conn, err error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("dial %q from %s: the lab has no host names: %w", address, h.Name, err)
	}
	err = h.ns.enter(func() error {
		c, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return c, err
}
