package node

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/transfer"
	"spate/proto/pb"
)

const (
	urgeEvery = time.Second
	// leaderPatience is how long a node on which nothing moves waits for the
	// leader's order before it fetches a wanted chunk by itself.
	leaderPatience = 5 * time.Second
	// maxNeighboursAsked bounds a search of the IDC.
	maxNeighboursAsked = 16
)

// demands gets the chunks that downloaders wait for. It asks the leader, which
// alone can keep to once per IDC, and goes looking only when that fails.
type demands struct {
	*daemon.Daemon
	puller *puller

	mu        sync.Mutex
	waiting   map[chunk.ID]*demand
	searching int
	prunedAt  time.Time
}

type demand struct {
	since, lastAsked time.Time
	searching        bool
}

func newDemands(d *daemon.Daemon, p *puller) *demands {
	return &demands{Daemon: d, puller: p, waiting: map[chunk.ID]*demand{}}
}

func (d *demands) demand(ref chunk.Ref) (moving bool) {
	moving = d.puller.active(leaderPatience)
	_, led := d.Uplink.Coordinator()
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.prune(now)
	w := d.waiting[ref.ID]
	if w == nil {
		w = &demand{since: now}
		d.waiting[ref.ID] = w
	}
	if w.searching || now.Sub(w.lastAsked) < urgeEvery {
		return moving
	}
	w.lastAsked = now
	d.Uplink.Post(func(r *pb.Report) { r.Urge = append(r.Urge, ref.ID[:]...) })
	if (!led || !moving && now.Sub(w.since) > leaderPatience) && d.searching < maxTransfers {
		w.searching = true
		d.searching++
		d.puller.spawn(func() { d.search(ref, w) })
	}
	return moving
}

// prune forgets the chunks that nobody has asked for lately.
func (d *demands) prune(now time.Time) {
	if now.Sub(d.prunedAt) < urgeEvery {
		return
	}
	d.prunedAt = now
	for id, w := range d.waiting {
		if !w.searching && now.Sub(w.lastAsked) > 3*urgeEvery {
			delete(d.waiting, id)
		}
	}
}

func (d *demands) search(ref chunk.Ref, w *demand) {
	for _, m := range d.sources() {
		if d.Store.Has(ref.ID) {
			break
		}
		if pull := d.puller.begin(job{ref.ID, cluster.MemberID(m.Id)}, transfer.Request{Ref: ref, Address: m.Profile.Address}); pull != nil {
			pull()
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	w.searching = false
	d.searching--
}

// sources lists where this node may fetch from, the free places first.
func (d *demands) sources() []*pb.Member {
	s := d.Catalog.State()
	var neighbours, routed []*pb.Member
	for m := range s.Members() {
		switch {
		case cluster.MemberID(m.Id) == d.Identity.ID():
		case m.Profile.Idc == d.Profile.Idc:
			neighbours = append(neighbours, m)
		case s.HasRoute(cluster.IDC(m.Profile.Idc), cluster.IDC(d.Profile.Idc)):
			routed = append(routed, m)
		}
	}
	return slices.Concat(sample(neighbours), sample(s.Coordinators()), sample(routed))
}

func sample(members []*pb.Member) []*pb.Member {
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members[:min(len(members), maxNeighboursAsked)]
}
