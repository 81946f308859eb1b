package iplib

import "net/netip"

// Named is a source with the name that [Table.Explain] and [Table.Overlap] give it.
type Named struct {
	Name   string
	Source *Source
}

// Table maps addresses to places. Make one with [Build].
type Table struct {
	layers  []layer  // layers[0] holds only the unknown place
	answers []answer // the treaps' values index it; answers[0] is unknown
	v4      treap[[1]uint32]
	v6      treap[[4]uint32]
}

// layer is what a table keeps of a source.
type layer struct {
	name   string
	places []Place
}

// origin points at one place of one layer. The zero origin is unknown.
type origin struct{ layer, place uint32 }

type answer struct {
	carrier, region origin
	asn             uint32
}

// Lookup returns what is known about a. An IPv4-mapped address counts as IPv4.
// It does not allocate.
func (t *Table) Lookup(a netip.Addr) Place { return t.place(t.find(a)) }

// Explain is Lookup with the names of the sources that decided the carrier and
// the region. A name is empty where no source did.
func (t *Table) Explain(a netip.Addr) (p Place, carrierFrom, regionFrom string) {
	found := t.find(a)
	return t.place(found), t.layers[found.carrier.layer].name, t.layers[found.region.layer].name
}

func (t *Table) find(a netip.Addr) answer {
	if !a.IsValid() {
		return answer{}
	}
	f, n := number(a.Unmap())
	if f == ipv4 {
		return t.answers[t.v4.find(n)]
	}
	return t.answers[t.v6.find(n)]
}

func (t *Table) place(a answer) Place {
	return Place{Carrier: t.at(a.carrier).Carrier, ASN: a.asn, Region: t.at(a.region).Region}
}

func (t *Table) at(o origin) *Place { return &t.layers[o.layer].places[o.place] }
