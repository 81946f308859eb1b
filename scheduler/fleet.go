package scheduler

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/iplib"
	"spate/proto/pb"
)

// tick is how often expected load fades and the nodes are ranked anew.
const tick = 20 * time.Millisecond

// fleet is the nodes and the choice among them. It has no lock and no clock.
type fleet struct {
	random *rand.Rand
	nodes  []*node
	byID   map[cluster.MemberID]*node
	sites  map[cluster.IDC]*site
	// offered is what each node's URLs were when it was last here. It outlives
	// the node, so that losing the public nodes sends nobody to a private one.
	offered map[cluster.MemberID]offer

	settings *catalog.Settings
	tickedAt time.Time
	era      uint64 // rankings made in an earlier one are stale
	progress uint64 // counts the times that a node may have come to hold something
	atlas    *atlas // nil when the nodes have changed
}

func newFleet(random *rand.Rand) *fleet {
	return &fleet{
		random: random, era: 1,
		byID: map[cluster.MemberID]*node{}, sites: map[cluster.IDC]*site{}, offered: map[cluster.MemberID]offer{},
	}
}

func (f *fleet) set(profile Node) {
	n := f.byID[profile.ID]
	switch {
	case n == nil:
		n = &node{answering: true, incomplete: map[cluster.ContentID]struct{}{}}
		f.byID[profile.ID], f.nodes = n, append(f.nodes, n)
	case reflect.DeepEqual(n.Node, profile):
		return
	default:
		n.leaveSite()
	}
	if f.sites[profile.IDC] == nil {
		f.sites[profile.IDC] = new(site)
	}
	n.Node, n.addresses, n.site = profile, parseAddresses(profile.URLs), f.sites[profile.IDC]
	n.setCapacity(profile.Capacity)
	n.site.capacity += n.capacity
	n.site.rate += n.rate
	f.offered[n.ID] = offerOf(n.addresses)
	f.atlas, f.settings = nil, nil
}

func (f *fleet) remove(id cluster.MemberID) {
	n := f.byID[id]
	if n == nil {
		return
	}
	n.leaveSite()
	delete(f.byID, id)
	f.nodes = slices.DeleteFunc(f.nodes, func(other *node) bool { return other == n })
	f.atlas = nil
}

func (n *node) leaveSite() {
	n.site.capacity -= n.capacity
	n.site.rate -= n.rate
}

func (f *fleet) report(n *node, load *pb.Load, now time.Time) {
	wasHealthy, was := n.healthy(now), n.measured
	n.silentAt, n.trouble = now.Add(silentAfter), load.GetTrouble()
	n.measure(load)
	if !wasHealthy && n.healthy(now) || math.Abs(n.measured-was) > 2*tolerance {
		f.era++
	}
}

// advance brings the fleet to the given time and settings.
func (f *fleet) advance(now time.Time, settings *catalog.Settings) {
	if settings != f.settings {
		f.settings = settings
		for idc, s := range f.sites {
			s.uplink = float64(settings.IDCs[idc].Uplink)
		}
		f.era++
	}
	elapsed := now.Sub(f.tickedAt)
	if elapsed < tick {
		return
	}
	fade := math.Exp(-elapsed.Seconds() / expectFor.Seconds())
	faded := func(rate float64) float64 { return math.Floor(rate * fade) }
	for _, n := range f.nodes {
		n.lasting, n.brief = faded(n.lasting), faded(n.brief)
	}
	for _, s := range f.sites {
		s.lasting = faded(s.lasting)
	}
	f.tickedAt = now
	f.era++
}

// route returns the pools that a client's choice goes through.
func (f *fleet) route(place iplib.Place, r reach) *route {
	if f.atlas == nil || len(f.atlas.routes) >= maxRoutes {
		f.atlas = newAtlas(f)
	}
	return f.atlas.route(place, r)
}
