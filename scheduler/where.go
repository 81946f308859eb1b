package scheduler

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/units"
	"spate/proto/pb"
)

// explanations has, for each step, what to say when it decides and when not.
var explanations = [stepCount]struct{ decided, passed string }{
	CarrierLow:    {"1. on the client's carrier, nearest region first, the least loaded", "1. no usable node on the client's carrier has low load"},
	CarrierMedium: {"2. on the client's carrier, weighted by spare capacity", "2. no usable node on the client's carrier has medium load"},
	AnyLow:        {"3. on any carrier, nearest region first, the least loaded", "3. no usable node on any carrier has low load"},
	AnyMedium:     {"3. on any carrier, weighted by spare capacity", "3. no usable node on any carrier has medium load"},
	AllFull:       {"4. every usable node is full, so any of them, weighted by capacity", "4. no healthy node that the client can reach holds the file"},
	Fetching:      {"5. a node that fetches the file while serving it", "5. no node can fetch it, so the coordinator serves it"},
}

// Where explains the choice for a plain HTTP client at ip, and changes no load.
// With a nil target it ignores what nodes hold; file may be nil too.
func (s *Scheduler) Where(ip netip.Addr, target *catalog.Target, file *manifest.File, now time.Time) *pb.WhereResponse {
	place, carrierFrom, regionFrom := s.Table().Explain(ip)
	where := &pb.WhereResponse{
		Carrier: string(place.Carrier), Asn: place.ASN, Region: string(place.Region),
		CarrierFrom: carrierFrom, RegionFrom: regionFrom,
	}
	q := s.query(ip, target)
	q.now, q.dry = now, true

	s.mu.Lock()
	defer s.mu.Unlock()
	s.fleet.advance(now, s.settings())
	c := s.fleet.choose(&q)
	where.Steps, where.Candidates = explain(c, &q), s.fleet.candidates(c, &q)
	if c.step == Coordinator {
		return where
	}
	where.Node, where.Url = c.member.Name, c.member.base
	if target != nil {
		where.Url += link.Versioned(name.Path(target.Release.Name).Join(target.Path), cluster.Version(target.Version.Number))
	}
	if file != nil {
		where.Steps = append(where.Steps, fmt.Sprintf("a download of %s would add %s to its load until reports show it",
			units.Size(file.Size), units.Rate(min(file.Size, expectedRate))))
	}
	return where
}

func explain(c choice, q *query) (steps []string) {
	first := AnyLow
	switch {
	case len(c.route.carrier) > 0:
		first = CarrierLow
	case q.place.Carrier == "":
		steps = append(steps, "1-2. the client's carrier is unknown")
	default:
		steps = append(steps, fmt.Sprintf("1-2. no node is on the client's carrier, %s", q.place.Carrier))
	}
	for step := first; step < c.step; step++ {
		steps = append(steps, explanations[step].passed)
	}
	if c.step != Coordinator {
		steps = append(steps, explanations[c.step].decided+": "+c.member.Name)
	}
	return steps
}

// candidates lists every node: the chosen one, and then the others by name.
func (f *fleet) candidates(c choice, q *query) (list []*pb.Candidate) {
	nodes := slices.SortedFunc(slices.Values(f.nodes), func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	for _, n := range nodes {
		candidate := &pb.Candidate{Name: n.Name, Idc: string(n.IDC), Region: string(n.Region), Utilisation: n.utilisation()}
		for _, carrier := range n.Carriers {
			candidate.Carriers = append(candidate.Carriers, string(carrier))
		}
		if n == c.member.node {
			candidate.Verdict = "chosen"
			list = slices.Insert(list, 0, candidate)
			continue
		}
		candidate.Verdict = f.verdict(n, q)
		list = append(list, candidate)
	}
	return list
}

func (f *fleet) verdict(n *node, q *query) string {
	switch {
	case !n.healthy(q.now):
		return n.ailment(q.now)
	case q.reach.best(n.addresses, f.atlas.offered) == "":
		return "has no address that the client can reach"
	case n.seq < q.knownAt:
		return "has not heard of the version yet"
	case n.lacks(q.content) && n.trouble != "":
		return "lacks the version and takes no chunks: " + n.trouble
	case n.lacks(q.content):
		return "lacks part of the version"
	}
	verdict := "low load"
	if share := n.utilisation(); share >= fullLoad {
		verdict = "full"
	} else if share >= mediumLoad {
		verdict = "medium load"
	}
	if !n.on(q.place) {
		verdict += ", not on the client's carrier"
	}
	return verdict
}
