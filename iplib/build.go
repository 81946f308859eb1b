package iplib

// Build lays sources over each other. A later source beats an earlier one,
// separately for the carrier and for the region. The ASN goes with the carrier,
// but outlives a later source that names the same carrier and gives no ASN. So
// does a subdivision outlive one that names only its country.
func Build(sources ...Named) *Table {
	places := 1
	for _, s := range sources {
		places += len(s.Source.places)
	}
	t := &Table{layers: []layer{{places: []Place{{}}}}, answers: make([]answer, 1, places)}
	m := merger{table: t, sources: sources, mixed: map[answer]uint32{}}
	for i, s := range sources {
		t.layers = append(t.layers, layer{s.Name, s.Source.places})
		m.unmixed = append(m.unmixed, uint32(len(t.answers)))
		for place := range s.Source.places {
			t.answers = append(t.answers, t.overlay(answer{}, origin{uint32(i + 1), uint32(place)}))
		}
	}
	t.v4 = newTreap(merge[[1]uint32](&m, ipv4))
	t.v6 = newTreap(merge[[4]uint32](&m, ipv6))
	return t
}

// overlay returns a with the place at o laid over it.
func (t *Table) overlay(a answer, o origin) answer {
	p := t.at(o)
	if p.Carrier != "" {
		if p.ASN != 0 || p.Carrier != t.at(a.carrier).Carrier {
			a.asn = p.ASN
		}
		a.carrier = o
	}
	if p.Region.replaces(t.at(a.region).Region) {
		a.region = o
	}
	return a
}

// merger numbers a table's answers. Most ranges lie in only one source, and their
// answers are numbered beforehand to spare a map lookup each.
type merger struct {
	table   *Table
	sources []Named
	unmixed []uint32 // for each source, the number of the answer for its place 0
	mixed   map[answer]uint32
}

// merge sweeps along all sources at once, and returns nodes that tile the family.
func merge[K key](m *merger, f family) []node[K] {
	most := 1
	cursors := make([]cursor, len(m.sources))
	for i, s := range m.sources {
		cursors[i] = s.Source.steps[f].cursor()
		most += s.Source.stepCount[f]
	}
	nodes := make([]node[K], 0, most)
	for at, more := (uint128{}), true; more; {
		next, found := stepTo(cursors, at)
		if value := m.value(cursors); len(nodes) == 0 || value != nodes[len(nodes)-1].value {
			nodes = append(nodes, node[K]{start: toKey[K](at), value: value})
		}
		at, more = next, found
	}
	return nodes
}

// stepTo takes every step that is at the given address, and finds the nearest one after it.
func stepTo(cursors []cursor, at uint128) (next uint128, found bool) {
	for i := range cursors {
		c := &cursors[i]
		if c.more && c.next == at {
			c.advance()
		}
		if c.more && (!found || c.next.less(next)) {
			next, found = c.next, true
		}
	}
	return next, found
}

// value returns the number of the answer where the cursors stand.
func (m *merger) value(cursors []cursor) (value uint32) {
	for i := range cursors {
		switch place := uint32(cursors[i].place); {
		case place == 0:
		case value == 0:
			value = m.unmixed[i] + place
		default:
			value = m.mix(value, i, place)
		}
	}
	return value
}

func (m *merger) mix(under uint32, source int, place uint32) uint32 {
	t := m.table
	a := t.overlay(t.answers[under], origin{uint32(source + 1), place})
	if value := m.unmixed[source] + place; a == t.answers[value] {
		return value
	}
	value, ok := m.mixed[a]
	if !ok {
		value = uint32(len(t.answers))
		t.answers = append(t.answers, a)
		m.mixed[a] = value
	}
	return value
}
