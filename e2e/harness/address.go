//go:build linux

package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
)

// Ports are a daemon's three ports.
type Ports struct{ Cluster, HTTP, Admin uint16 }

// Every daemon has its own address and these fixed ports. They lie below the
// ephemeral range, so nothing takes them while a daemon is down, and away from
// the defaults, which a real daemon on this machine may hold on all addresses.
var (
	CoordinatorPorts = Ports{Cluster: 17400, HTTP: 18080, Admin: 17480}
	NodePorts        = Ports{Cluster: 17401, HTTP: 18081, Admin: 17481}
)

const claimPort = 17399

// subnet is a /24 of the loopback range. Listening on its first address claims
// it against every other user of the harness on this machine.
type subnet struct {
	b, c  byte
	claim net.Listener
	used  atomic.Int32
}

func claimSubnet() (*subnet, error) {
	for range 100 {
		s := &subnet{b: byte(16 + rand.N(224)), c: byte(rand.N(256))}
		var err error
		s.claim, err = net.Listen("tcp", netip.AddrPortFrom(s.addr(1), claimPort).String())
		if !errors.Is(err, syscall.EADDRINUSE) {
			return s, err
		}
	}
	return nil, fmt.Errorf("no loopback subnet is free: port %d is in use on all of them", claimPort)
}

func (s *subnet) addr(host byte) netip.Addr { return netip.AddrFrom4([4]byte{127, s.b, s.c, host}) }

func (s *subnet) next() (netip.Addr, error) {
	host := 1 + s.used.Add(1)
	if host > 254 {
		return netip.Addr{}, errors.New("a cluster has at most 253 loopback addresses")
	}
	return s.addr(byte(host)), nil
}
