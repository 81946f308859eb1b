package block

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"spate/internal/chunk"
	_ "spate/internal/seeded"
)

func random(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func cutAll(data []byte) (blocks []Block) {
	for len(data) > 0 {
		b := Cut(data)
		blocks, data = append(blocks, b), data[b.Size:]
	}
	return blocks
}

// Stored chunks are reused only while every build cuts and hashes alike.
func TestCutsNeverChange(t *testing.T) {
	got := cutAll(random(1, 1<<20))[3]
	if want := (Block{Hash: Hash{Hi: 0x5f6e8feb7c36af90, Lo: 0xe10ebf7fda40e5f0}, Size: 20150}); got != want {
		t.Errorf("the fourth block is %#v, want %#v", got, want)
	}
}

func TestAnInsertChangesOnlyNearbyBlocks(t *testing.T) {
	data := random(1, 4<<20)
	before := cutAll(data)
	if mean := len(data) / len(before); mean < 24<<10 || mean > 48<<10 {
		t.Errorf("blocks have %d bytes on average", mean)
	}
	after := cutAll(slices.Insert(data, 1<<20, 1, 2, 3))
	changed := slices.DeleteFunc(after, func(b Block) bool { return slices.Contains(before, b) })
	if len(changed) == 0 || len(changed) > 3 {
		t.Errorf("%d blocks changed", len(changed))
	}
}

func TestStartsAgreesWithCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := random(rapid.Byte().Draw(t, "seed"), rapid.IntRange(1, 2*MaxSize).Draw(t, "size"))
		b := Cut(data)
		if !b.Starts(data) {
			t.Fatal("a block does not start its own data")
		}
		kept := max(1, int(b.Size)-rapid.IntRange(0, 1).Draw(t, "lost"))
		other := slices.Concat(data[:kept], random(0, rapid.IntRange(0, MaxSize).Draw(t, "more")))
		if cut := Cut(other); b.Starts(other) && (cut.Hash != b.Hash || cut.Size != b.Size) {
			t.Fatalf("%+v starts data whose first block is %+v", b, cut)
		}
	})
}

func TestListsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []Part
		end := uint32(0)
		for range rapid.IntRange(1, 30).Draw(t, "parts") {
			p := Part{Offset: end + rapid.Uint32Range(0, 1000).Draw(t, "gap")}
			p.Hash = Hash{Hi: rapid.Uint64().Draw(t, "hi"), Lo: rapid.Uint64().Draw(t, "lo")}
			p.Size, p.Last = rapid.Uint32Range(1, MaxSize).Draw(t, "size"), rapid.Bool().Draw(t, "last")
			p.From = rapid.Uint32Range(0, p.Size-1).Draw(t, "from")
			p.Length = p.Size - p.From - rapid.Uint32Range(0, p.Size-p.From-1).Draw(t, "cut")
			parts, end = append(parts, p), p.End()
		}
		encoded := Encode(parts)
		if got, err := Decode(encoded, end); err != nil || !slices.Equal(got, parts) {
			t.Fatalf("got %v, %v; want %v", got, err, parts)
		}
		if _, err := Decode(encoded, end-1); err == nil {
			t.Fatal("a list that overruns its chunk was accepted")
		}
		if _, err := Decode(encoded[:len(encoded)-1], end); err == nil {
			t.Fatal("a list that is cut short was accepted")
		}
	})
}

func TestANewerListIsRefused(t *testing.T) {
	if _, err := Decode([]byte{format + 1}, 1); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestAListOfTooManyPartsIsRefused(t *testing.T) {
	one := Encode([]Part{{Block: Block{Size: 1}, Length: 1}})
	full := slices.Concat(one[:1], bytes.Repeat(one[1:], MaxParts))
	if _, err := Decode(full, chunk.MaxSize); err != nil {
		t.Error(err)
	}
	if _, err := Decode(append(full, one[1:]...), chunk.MaxSize); err == nil {
		t.Error("one part too many was accepted")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode([]Part{{Block: Block{Size: 9}, Length: 9}, {Block: Block{Size: 70000, Last: true}, From: 5, Length: 7, Offset: 20}}), uint32(27))
	f.Fuzz(func(t *testing.T, b []byte, size uint32) {
		size %= chunk.MaxSize + 1
		parts, err := Decode(b, size)
		if err != nil {
			return
		}
		end := uint64(0)
		for _, p := range parts {
			if uint64(p.Offset) < end || p.Length == 0 || uint64(p.From)+uint64(p.Length) > uint64(p.Size) {
				t.Fatalf("accepted %+v", p)
			}
			end = uint64(p.Offset) + uint64(p.Length)
		}
		if again, err := Decode(Encode(parts), size); err != nil || end > uint64(size) || !slices.Equal(again, parts) {
			t.Fatalf("%v in %d bytes came back as %v, %v", parts, size, again, err)
		}
	})
}
