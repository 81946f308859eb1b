package iplib

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func blobOf(payload []byte) []byte { return (&Source{payload: payload}).Encode() }

func TestDecodeRefusesANewerFormat(t *testing.T) {
	blob := mustParse(t, "192.0.2.0/24 a", Options{}).Encode()
	blob[len(blobMagic)]++
	if _, err := Decode(blob); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v; want advice to upgrade", err)
	}
}

func TestDamageNeverDecodesToOtherRanges(t *testing.T) {
	want := mustParse(t, readSample(t, "ip2region-v3.13.txt"), Options{})
	blob := want.Encode()
	for i := range blob {
		if _, err := Decode(blob[:i]); err == nil {
			t.Errorf("the first %d bytes decode", i)
		}
		flipped := bytes.Clone(blob)
		flipped[i] ^= 1
		if got, err := Decode(flipped); err == nil && !bytes.Equal(got.payload, want.payload) {
			t.Errorf("a flip in byte %d goes unnoticed", i)
		}
	}
}

func TestDecodeChecksWhatAWellFormedBlobSays(t *testing.T) {
	places := []Place{{Carrier: "a"}}
	for name, payload := range map[string][]byte{
		"no such place":     pack(places, [families]steps{{0, 1, 2}}),
		"repeated address":  pack(places, [families]steps{{0, 1, 1, 0, 0, 0}}),
		"beyond IPv4":       pack(places, [families]steps{{32, 1, 1}}),
		"wraps around IPv6": pack(places, [families]steps{nil, {127, 1, 1, 127, 1, 0}}),
		"half a step":       pack(places, [families]steps{{0, 1, 1, 0, 1}}),
		"control character": pack([]Place{{Carrier: "a\n"}}, [families]steps{}),
		"bad region":        pack([]Place{{Region: "x"}}, [families]steps{}),
		"trailing bytes":    append(pack(places, [families]steps{}), 0),
		"too big unpacked":  make([]byte, maxPayload+1),
	} {
		if _, err := Decode(blobOf(payload)); !errors.Is(err, errDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestDecodeRefusesTooManyRanges(t *testing.T) {
	alternating := bytes.Repeat([]byte{0, 1, 1, 0, 1, 2}, MaxRanges/2+1)
	if _, err := Decode(blobOf(pack([]Place{{ASN: 1}, {ASN: 2}}, [families]steps{alternating}))); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

// FuzzDecode tries each input as a payload too, because few mutations of a blob
// get past its checksum.
func FuzzDecode(f *testing.F) {
	for _, name := range []string{"asn-ranges.csv", "ip2region-v3.13.txt"} {
		s := mustParse(f, readSample(f, name), Options{})
		f.Add(s.Encode())
		f.Add(s.payload)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Decode(data)
		if err != nil {
			if s, err = load(data); err != nil {
				return
			}
		}
		taken := Build(Named{"under", s}, Named{"over", s}).Overlap(s)
		if len(taken) != min(s.Len(), 1) || len(taken) == 1 && taken[0].From != "over" {
			t.Fatalf("%d ranges take %v from themselves", s.Len(), taken)
		}
	})
}
