package iplib

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

// The twin works on windows of a few addresses: at both ends of each family, and
// across the middle of IPv6's two words.
const windowSize = 16

var windows = func() (w [][]netip.Addr) {
	for _, start := range []string{"0.0.0.0", "255.255.255.240", "::", "2001:db8::ffff:ffff:ffff:fff8", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:fff0"} {
		addrs := []netip.Addr{netip.MustParseAddr(start)}
		for len(addrs) < windowSize {
			addrs = append(addrs, addrs[len(addrs)-1].Next())
		}
		w = append(w, addrs)
	}
	return w
}()

type naiveLine struct {
	window, first, last int
	place               Place
}

type naiveSource []naiveLine

var anyNaiveSource = rapid.Map(rapid.SliceOfN(anyNaiveLine, 1, 30), func(l []naiveLine) naiveSource { return l })

var anyNaiveLine = rapid.Custom(func(t *rapid.T) naiveLine {
	first := rapid.IntRange(0, windowSize-1).Draw(t, "first")
	return naiveLine{
		rapid.IntRange(0, len(windows)-1).Draw(t, "window"), first, rapid.IntRange(first, windowSize-1).Draw(t, "last"),
		rapid.SampledFrom([]Place{{"a", 0, ""}, {"a", 1, ""}, {"a", 2, "JP"}, {"b", 0, "CN"}, {"b", 3, ""}, {Region: "CN-GD"}}).Draw(t, "place"),
	}
})

func (s naiveSource) lookup(window, i int) (p Place) {
	narrowest := windowSize
	for _, l := range s {
		if l.window == window && l.first <= i && i <= l.last && l.last-l.first <= narrowest {
			p, narrowest = l.place, l.last-l.first
		}
	}
	return p
}

// real takes the lines through text, Parse, Encode and Decode.
func (s naiveSource) real(t *rapid.T) *Source {
	text := []byte("start,end,carrier,asn,region\n")
	for _, l := range s {
		text = fmt.Appendf(text, "%s,%s,%s,%d,%s\n", windows[l.window][l.first], windows[l.window][l.last], l.place.Carrier, l.place.ASN, l.place.Region)
	}
	source, err := Parse(text, Options{})
	if err == nil {
		source, err = Decode(source.Encode())
	}
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func naiveExplain(sources []naiveSource, window, i int) (p Place, carrierFrom, regionFrom string) {
	for n, s := range sources {
		next := s.lookup(window, i)
		if next.Carrier != "" {
			if next.ASN == 0 && next.Carrier == p.Carrier {
				next.ASN = p.ASN
			}
			p.Carrier, p.ASN, carrierFrom = next.Carrier, next.ASN, fmt.Sprint(n)
		}
		if naiveReplaces(next.Region, p.Region) {
			p.Region, regionFrom = next.Region, fmt.Sprint(n)
		}
	}
	return p, carrierFrom, regionFrom
}

func naiveReplaces(next, under Region) bool { return next != "" && (next != "CN" || under != "CN-GD") }

func TestTableAgreesWithNaiveTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sources, newcomer := rapid.SliceOfN(anyNaiveSource, 0, 4).Draw(t, "sources"), anyNaiveSource.Draw(t, "newcomer")
		var named []Named
		for n, s := range sources {
			named = append(named, Named{fmt.Sprint(n), s.real(t)})
		}
		table := Build(named...)
		want, got := map[string][families]uint64{}, map[string][families]uint64{}
		for w, addrs := range windows {
			for i, a := range addrs {
				p, carrierFrom, regionFrom := naiveExplain(sources, w, i)
				if q, c, r := table.Explain(a); q != p || c != carrierFrom || r != regionFrom || table.Lookup(a) != p {
					t.Fatalf("%s is %v from %q and %q; want %v from %q and %q", a, q, c, r, p, carrierFrom, regionFrom)
				}
				next := newcomer.lookup(w, i)
				for _, s := range named {
					if next.Carrier != "" && s.Name == carrierFrom || naiveReplaces(next.Region, p.Region) && s.Name == regionFrom {
						f, _ := number(a)
						counts := want[s.Name]
						counts[f]++
						want[s.Name] = counts
					}
				}
			}
		}
		for _, taken := range table.Overlap(newcomer.real(t)) {
			got[taken.From] = [families]uint64{taken.IPv4, taken.IPv6.Uint64()}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("overlap is %v; want %v", got, want)
		}
	})
}

func TestOverlapCountsWholeAddressSpaces(t *testing.T) {
	all := mustParse(t, "0.0.0.0/0\n::/0", Options{Carrier: "all"})
	got := fmt.Sprint(Build(Named{"all", all}).Overlap(all))
	if want := "[{all 4294967296 340282366920938463463374607431768211456}]"; got != want {
		t.Errorf("overlap is %s; want %s", got, want)
	}
}

func TestFamiliesStayApart(t *testing.T) {
	table := Build(Named{"list", mustParse(t, "::/0 six\n192.0.2.0/24 four", Options{})})
	expectPlaces(t, table, map[string]Place{
		"::ffff:192.0.2.1": {Carrier: "four"}, "::192.0.2.1": {Carrier: "six"}, "fe80::1%eth0": {Carrier: "six"}, "::ffff:192.0.3.1": {},
	})
	if p := table.Lookup(netip.Addr{}); p != (Place{}) {
		t.Errorf("the invalid address is %+v", p)
	}
}

func TestEmbeddedTable(t *testing.T) {
	if len(embeddedBlob) > 4e6 || Embedded().Len() < 400_000 {
		t.Errorf("%d ranges in %d bytes", Embedded().Len(), len(embeddedBlob))
	}
	table := Build(Named{"embedded", Embedded()})
	for addr, want := range map[string]Carrier{
		"202.96.128.86": "telecom", "240e::1": "telecom", "202.106.0.20": "unicom", "211.136.192.6": "mobile",
		"166.111.4.100": "cernet", "159.226.8.6": "cstnet", "75.75.75.75": "AS7922", "223.120.2.1": "AS58453",
		"192.0.2.1": "", "127.0.0.1": "", "10.0.0.1": "", "::1": "",
	} {
		if got := table.Lookup(netip.MustParseAddr(addr)).Carrier; got != want {
			t.Errorf("%s is on %q; want %q", addr, got, want)
		}
	}
	if depth := max(height(table.v4.nodes, table.v4.root), height(table.v6.nodes, table.v6.root)); depth > 64 {
		t.Errorf("the treap is %d deep", depth)
	}
	v4, v6 := netip.MustParseAddr("202.96.128.86"), netip.MustParseAddr("240e::1")
	if n := testing.AllocsPerRun(100, func() {
		_, _ = table.Lookup(v4).On("AS4294967295"), table.Lookup(v6).Region.Distance("CN-GD")
	}); n != 0 {
		t.Errorf("a lookup allocates %v times", n)
	}
}

func height[K key](nodes []node[K], i int32) int {
	if i == noNode {
		return 0
	}
	return 1 + max(height(nodes, nodes[i].left), height(nodes, nodes[i].right))
}

func TestProvincialASNsJoinTheirCarrierAndOverseasArmsDoNot(t *testing.T) {
	for asn, want := range map[int]Carrier{
		134774: "telecom", 17638: "telecom", 136958: "unicom", 132525: "mobile",
		10099: "AS10099", 23764: "AS23764", 58807: "AS58807", 9231: "AS9231", 24545: "AS24545",
	} {
		s := mustParse(t, fmt.Sprintf("192.0.2.0/24,%d", asn), Options{})
		expectPlaces(t, Build(Named{"list", s}), map[string]Place{"192.0.2.1": {want, uint32(asn), ""}})
	}
}
