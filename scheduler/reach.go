package scheduler

import (
	"net/netip"
	"net/url"
	"strings"
)

// sharedSpace is the range of carrier-grade NAT, which the internet cannot reach.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// scope is from where an address can be reached.
type scope uint8

const (
	public scope = iota
	private
	loopback
)

func scopeOf(a netip.Addr) scope {
	switch {
	case a.IsLoopback() || a.IsUnspecified():
		return loopback
	case a.IsPrivate() || a.IsLinkLocalUnicast() || sharedSpace.Contains(a):
		return private
	}
	return public
}

// families is a set of address families.
type families uint8

const (
	ipv4 families = 1 << iota
	ipv6
)

func familyOf(a netip.Addr) families {
	if a.Is4() {
		return ipv4
	}
	return ipv6
}

// address is one of a node's base URLs.
type address struct {
	base     string
	secure   bool
	scope    scope
	families families
}

// parseAddresses takes a host name to be public and of both families.
func parseAddresses(urls []string) (addresses []address) {
	for _, base := range urls {
		u, err := url.Parse(base)
		if err != nil || u.Host == "" {
			continue
		}
		a := address{base: strings.TrimRight(base, "/"), secure: u.Scheme == "https", families: ipv4 | ipv6}
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
			a.scope, a.families = scopeOf(ip.Unmap()), familyOf(ip.Unmap())
		} else if u.Hostname() == "localhost" {
			a.scope = loopback
		}
		addresses = append(addresses, a)
	}
	return addresses
}

// offer sums up the addresses of some nodes.
type offer struct {
	public   bool
	families families
}

func offerOf(addresses []address) (o offer) {
	for _, a := range addresses {
		o = o.with(offer{a.scope == public, a.families})
	}
	return o
}

func (o offer) with(other offer) offer {
	return offer{o.public || other.public, o.families | other.families}
}

// reach is what decides which addresses a client can use.
type reach struct {
	family families
	scope  scope
	secure bool
	remote bool
}

func reachOf(client netip.Addr) reach {
	client = client.Unmap()
	return reach{family: familyOf(client), scope: scopeOf(client)}
}

// can reports whether the client can use a, in a cluster that offers all.
func (r reach) can(a address, all offer) bool {
	// A cluster on loopback shares a machine with its client, which has both families.
	sameMachine := r.scope == loopback || a.scope == loopback && all.families&r.family == 0
	switch {
	case r.secure && !a.secure, r.remote && a.scope == loopback:
		return false
	case r.scope == public && a.scope != public && all.public:
		return false
	}
	return a.families&r.family != 0 || sameMachine
}

// best is the base URL for the client, or empty. Among those that it can use it
// prefers its own family, then its own side of the NAT, then its own scheme.
func (r reach) best(addresses []address, all offer) (base string) {
	top := -1
	for _, a := range addresses {
		score := 0
		for _, match := range [...]bool{a.families&r.family != 0, (a.scope == public) == (r.scope == public), a.secure == r.secure} {
			if score *= 2; match {
				score++
			}
		}
		if score > top && r.can(a, all) {
			top, base = score, a.base
		}
	}
	return base
}
