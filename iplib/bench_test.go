package iplib

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
)

// millionRanges is a list at its most costly: shuffled, with a gap after every
// range, a fifth of it IPv6, and 50,000 ASNs.
func millionRanges() []byte {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for _, i := range random.Perm(1_000_000) {
		var b [16]byte
		binary.BigEndian.PutUint32(b[:], uint32(i)<<12)
		prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte(b[:])), 22)
		if i%5 == 0 {
			prefix = netip.PrefixFrom(netip.AddrFrom16(b), 48)
		}
		text = fmt.Appendf(text, "%s,%d,Some Network\n", prefix, 1+random.IntN(50_000))
	}
	return text
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / (1 << 20)
}

// benchmarkLoad times what a coordinator does, and weighs the table and its sources.
func benchmarkLoad(b *testing.B, blobs ...[]byte) {
	b.ReportAllocs()
	before := liveHeap()
	sources := make([]Named, len(blobs))
	var table *Table
	for b.Loop() {
		for i, blob := range blobs {
			s, err := Decode(blob)
			if err != nil {
				b.Fatal(err)
			}
			sources[i] = Named{fmt.Sprint(i), s}
		}
		table = Build(sources...)
	}
	b.ReportMetric(liveHeap()-before, "heap-MiB")
	b.ReportMetric(float64(len(blobs[len(blobs)-1]))/(1<<20), "blob-MiB")
	runtime.KeepAlive(table)
	runtime.KeepAlive(sources)
}

func BenchmarkLoadEmbedded(b *testing.B) { benchmarkLoad(b, embeddedBlob) }

func BenchmarkLoadMillionOverEmbedded(b *testing.B) {
	benchmarkLoad(b, embeddedBlob, mustParse(b, string(millionRanges()), Options{}).Encode())
}

func BenchmarkParseMillion(b *testing.B) {
	text := millionRanges()
	b.ReportAllocs()
	for b.Loop() {
		if s, err := Parse(text, Options{}); err != nil || s.Len() != 1_000_000 {
			b.Fatal("ranges were lost: ", err)
		}
	}
}

func BenchmarkLookup(b *testing.B) {
	table := Build(Named{"embedded", Embedded()})
	random := rand.New(rand.NewPCG(1, 2))
	for name, pick := range map[string]func() netip.Addr{
		"IPv4": func() netip.Addr {
			return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, random.Uint32())))
		},
		"IPv6": func() netip.Addr {
			start := fromKey(table.v6.nodes[random.IntN(len(table.v6.nodes))].start)
			return netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, start.hi), 1)))
		},
	} {
		addrs := make([]netip.Addr, 1<<16)
		for i := range addrs {
			addrs[i] = pick()
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				table.Lookup(addrs[i%len(addrs)])
			}
		})
	}
}
