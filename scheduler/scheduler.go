// Package scheduler chooses the node for each download: on the client's
// carrier, near it, and with room to spare.
package scheduler

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/notify"
	"spate/internal/serve"
	"spate/iplib"
	"spate/proto/pb"
)

// feedWait is how long a download waits for some node to hear of its version.
const feedWait = time.Second

// Scheduler is one coordinator's view of the nodes. It is safe for concurrent
// use, and ignores news of a node that SetNode has not added.
type Scheduler struct {
	settings   func() *catalog.Settings
	table      atomic.Pointer[iplib.Table]
	progressed notify.Broadcast

	mu        sync.Mutex
	fleet     *fleet
	redirects [stepCount]int64
	// overdue is the latest Seq that was waited for in vain. Nodes whose feed is
	// stuck must not hold up every download.
	overdue cluster.Seq
}

var _ serve.Redirector = (*Scheduler)(nil)

// New returns a scheduler with no nodes, and an IP table that knows nothing.
func New(settings func() *catalog.Settings) *Scheduler {
	s := &Scheduler{settings: settings, fleet: newFleet(rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))}
	s.table.Store(iplib.Build())
	return s
}

// SetTable replaces the IP table.
func (s *Scheduler) SetTable(t *iplib.Table) { s.table.Store(t) }

// Table returns the IP table.
func (s *Scheduler) Table() *iplib.Table { return s.table.Load() }

// SetNode adds or updates a node. A new one gets downloads once it has had both
// a Report and a SetProgress.
func (s *Scheduler) SetNode(n Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fleet.set(n)
}

// RemoveNode forgets a node and all that it reported.
func (s *Scheduler) RemoveNode(id cluster.MemberID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fleet.remove(id)
}

// SetAnswering records whether a node's download port answers. It does at first.
func (s *Scheduler) SetAnswering(id cluster.MemberID, answering bool) {
	s.update(id, func(n *node) {
		if n.answering != answering {
			n.answering = answering
			s.fleet.era++
		}
	})
}

// Report records a node's load, and that it is alive.
func (s *Scheduler) Report(id cluster.MemberID, load *pb.Load, now time.Time) {
	s.update(id, func(n *node) { s.fleet.report(n, load, now) })
}

// SetProgress records how far a node has followed the catalog, and which
// versions it has come to lack or to hold since the last call.
func (s *Scheduler) SetProgress(id cluster.MemberID, seq cluster.Seq, incomplete, complete []cluster.ContentID) {
	s.update(id, func(n *node) {
		if seq != n.seq || len(complete) > 0 {
			s.fleet.progress++
			s.progressed.Send()
		}
		n.progress(seq, incomplete, complete)
	})
}

// Utilisation is the share of a node's capacity that is taken. It may pass 1.
func (s *Scheduler) Utilisation(id cluster.MemberID, now time.Time) (share float64) {
	s.update(id, func(n *node) {
		s.fleet.advance(now, s.settings())
		share = n.utilisation()
	})
	return share
}

func (s *Scheduler) update(id cluster.MemberID, f func(*node)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.fleet.byID[id]; n != nil {
		f(n)
	}
}

// Redirects counts the choices made so far, by the step that decided them.
func (s *Scheduler) Redirects() map[Step]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[Step]int64{}
	for step, n := range s.redirects {
		counts[Step(step)] = n
	}
	return counts
}

// Choose implements serve.Redirector.
func (s *Scheduler) Choose(ctx context.Context, d serve.Demand) []string {
	urls, decided := s.try(d, true)
	if decided {
		return urls
	}
	waiting, cancel := context.WithTimeout(ctx, feedWait)
	defer cancel()
	err := s.progressed.Until(waiting, func() bool {
		urls, decided = s.try(d, true)
		return decided
	})
	if err != nil && ctx.Err() == nil {
		urls, _ = s.try(d, false)
	}
	return urls
}

// try makes a choice, unless it is patient and a node is about to be able.
func (s *Scheduler) try(d serve.Demand, patient bool) (urls []string, decided bool) {
	q := s.query(d.Client, &d.Target)
	q.reach.secure, q.reach.remote = d.Secure, d.Remote
	s.mu.Lock()
	defer s.mu.Unlock()
	q.now = time.Now()
	s.fleet.advance(q.now, s.settings())
	c := s.fleet.choose(&q)
	if c.step == Coordinator && q.knownAt > s.overdue && c.route.awaitsFeed(&q) {
		if patient {
			return nil, false
		}
		s.overdue = q.knownAt
	}
	s.redirects[c.step]++
	if c.step == Coordinator {
		return nil, true
	}
	c.member.charge(d.Bytes)
	return s.fleet.urls(c, &q, d.Nodes, d.Fallbacks), true
}

func (s *Scheduler) query(client netip.Addr, target *catalog.Target) query {
	q := query{place: s.Table().Lookup(client), reach: reachOf(client)}
	if target != nil {
		q.content, q.knownAt = cluster.ContentID(target.Version.Id), target.KnownAt()
	}
	return q
}
