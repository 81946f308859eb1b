package iplib

import "math/big"

// Taken counts the addresses that one source would lose to another.
type Taken struct {
	From string
	IPv4 uint64
	IPv6 *big.Int // never nil
}

// Overlap counts, for each source in t, the addresses whose carrier or region it
// decides now and s would decide instead, whether or not the two agree. It lists
// sources in the order given to [Build], and leaves out those that lose nothing.
func (t *Table) Overlap(s *Source) []Taken {
	v4, v6 := losses(t, t.v4.nodes, s, ipv4), losses(t, t.v6.nodes, s, ipv6)
	var taken []Taken
	for i := 1; i < len(t.layers); i++ {
		if v4[i].Sign() > 0 || v6[i].Sign() > 0 {
			taken = append(taken, Taken{From: t.layers[i].name, IPv4: v4[i].Uint64(), IPv6: &v6[i]})
		}
	}
	return taken
}

// losses counts the addresses of one family that each layer would lose to s.
func losses[K key](t *Table, nodes []node[K], s *Source, f family) []big.Int {
	lost := make([]big.Int, len(t.layers))
	var size big.Int
	count := func(first, last uint128, now answer, p Place) {
		last.sub(first).big(&size).Add(&size, big.NewInt(1)) // all of IPv6 does not fit 128 bits
		var carrierLayer uint32
		if p.Carrier != "" {
			carrierLayer = now.carrier.layer
			lost[carrierLayer].Add(&lost[carrierLayer], &size)
		}
		if l := now.region.layer; p.Region.replaces(t.at(now.region).Region) && l != carrierLayer {
			lost[l].Add(&lost[l], &size)
		}
	}
	c := s.steps[f].cursor()
	for i, n := range nodes {
		first, last := fromKey(n.start), f.last()
		if i+1 < len(nodes) {
			last = fromKey(nodes[i+1].start).sub(one)
		}
		for ; c.more && !last.less(c.next); c.advance() {
			if first != c.next {
				count(first, c.next.sub(one), t.answers[n.value], s.places[c.place])
			}
			first = c.next
		}
		count(first, last, t.answers[n.value], s.places[c.place])
	}
	return lost
}
