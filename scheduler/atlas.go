package scheduler

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"spate/iplib"
)

// maxRoutes bounds an atlas. Past it, the atlas is started afresh.
const maxRoutes = 1 << 16

// route is where one kind of client may be sent. Each list is of ever wider
// circles round the client's region, and ends with all its nodes.
type route struct {
	carrier, anywhere []*pool
}

// atlas remembers the routes of the clients seen so far, so that a request does
// not look at every node. It is valid until the set of nodes changes.
type atlas struct {
	nodes    []*node
	random   *rand.Rand
	offered  offer
	carriers map[iplib.Carrier]bool
	asns     map[uint32]bool

	routes map[routeKey]*route
	pools  map[poolKey]*pool
}

type routeKey struct {
	place iplib.Place
	reach reach
}

// poolKey lets the routes that have the same nodes share their turns.
type poolKey struct {
	members string // one bit for each node
	reach   reach
}

func newAtlas(f *fleet) *atlas {
	a := &atlas{
		nodes: f.nodes, random: f.random,
		carriers: map[iplib.Carrier]bool{}, asns: map[uint32]bool{},
		routes: map[routeKey]*route{}, pools: map[poolKey]*pool{},
	}
	for _, o := range f.offered {
		a.offered = a.offered.with(o)
	}
	for _, n := range f.nodes {
		for _, carrier := range n.Carriers {
			a.carriers[carrier] = true
			if asn, err := strconv.ParseUint(strings.TrimPrefix(string(carrier), "AS"), 10, 32); err == nil {
				a.asns[uint32(asn)] = true
			}
		}
	}
	return a
}

func (a *atlas) route(place iplib.Place, r reach) *route {
	// Clients that differ only in what no node has are of one kind.
	if !a.carriers[place.Carrier] {
		place.Carrier = ""
	}
	if !a.asns[place.ASN] {
		place.ASN = 0
	}
	key := routeKey{place, r}
	found := a.routes[key]
	if found == nil {
		found = &route{
			carrier:  a.circles(key, func(n *node) bool { return n.on(place) }),
			anywhere: a.circles(key, func(*node) bool { return true }),
		}
		a.routes[key] = found
	}
	return found
}

func (a *atlas) circles(key routeKey, include func(*node) bool) (pools []*pool) {
	members := make([]byte, (len(a.nodes)+7)/8)
	var rings [iplib.Far + 1][]int
	for i, n := range a.nodes {
		if include(n) {
			distance := key.place.Region.Distance(n.Region)
			rings[distance] = append(rings[distance], i)
		}
	}
	for _, ring := range rings {
		for _, i := range ring {
			members[i/8] |= 1 << (i % 8)
		}
		if len(ring) > 0 {
			pools = append(pools, a.pool(poolKey{string(members), key.reach}))
		}
	}
	return slices.Clip(pools)
}

func (a *atlas) pool(key poolKey) *pool {
	if p := a.pools[key]; p != nil {
		return p
	}
	var members []member
	for i, n := range a.nodes {
		if key.members[i/8]&(1<<(i%8)) == 0 {
			continue
		}
		if base := key.reach.best(n.addresses, a.offered); base != "" {
			members = append(members, member{node: n, base: base})
		}
	}
	a.pools[key] = newPool(members, a.random)
	return a.pools[key]
}

// awaitsFeed reports whether a healthy node has yet to hear of q's version.
func (r *route) awaitsFeed(q *query) bool {
	return len(r.anywhere) > 0 && slices.ContainsFunc(widest(r.anywhere).members, func(m member) bool {
		return m.seq < q.knownAt && m.trouble == "" && m.healthy(q.now)
	})
}

func widest(pools []*pool) *pool { return pools[len(pools)-1] }
