package chunk

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "spate/internal/seeded"
)

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestSumGivesTheStandardDigests(t *testing.T) {
	ref := Sum([]byte("abc"))
	if ref.ID.Short() != "ba7816bf8f01" || hex.EncodeToString(ref.MD5[:]) != "900150983cd24fb0d6963f7d28e17f72" || ref.Size != 3 {
		t.Errorf("got %+v", ref)
	}
}

func TestRefsAndIDsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var refs []Ref
		var ids []ID
		for _, data := range rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 9), 1, 5).Draw(t, "chunks") {
			refs, ids = append(refs, Sum(data)), append(ids, Sum(data).ID)
		}
		if got, err := DecodeRefs(EncodeRefs(refs...)); err != nil || !slices.Equal(got, refs) {
			t.Fatalf("got refs %v, %v", got, err)
		}
		if got, err := DecodeIDs(EncodeIDs(ids...)); err != nil || !slices.Equal(got, ids) {
			t.Fatalf("got IDs %v, %v", got, err)
		}
		if got, err := ParseID(ids[0].String()); err != nil || got != ids[0] {
			t.Fatalf("got ID %v, %v", got, err)
		}
	})
}

func TestBadRefsAndIDsAreRefused(t *testing.T) {
	for _, b := range [][]byte{EncodeRefs(Ref{}), EncodeRefs(Ref{Size: MaxSize + 1}), EncodeRefs(Ref{Size: 1})[1:]} {
		_, one := DecodeRef(b)
		if _, many := DecodeRefs(b); one == nil || many == nil {
			t.Errorf("%x was accepted", b)
		}
	}
	if _, err := DecodeIDs(make([]byte, 33)); err == nil {
		t.Error("33 bytes are a list of IDs")
	}
	if _, err := ParseID("abcd"); err == nil {
		t.Error("two bytes are an ID")
	}
}

func TestOnlyWhatShrinksIsCompressed(t *testing.T) {
	noise := random(MaxSize)
	for name, test := range map[string]struct {
		raw     []byte
		shrinks bool
	}{
		"one byte":        {noise[:1], false},
		"short noise":     {noise[:1000], false},
		"noise":           {noise, false},
		"short zeros":     {make([]byte, 1000), true},
		"zeros":           {make([]byte, MaxSize), true},
		"hexadecimal":     {hex.AppendEncode(nil, noise[:MaxSize/8]), true},
		"a tenth of text": {slices.Concat(noise[MaxSize/10:], bytes.Repeat([]byte("spate"), MaxSize/50)), true},
	} {
		packed := Compress(new(Buffer), test.raw)
		if (packed != nil) != test.shrinks {
			t.Errorf("%s: %d bytes became %d", name, len(test.raw), len(packed))
		}
		if raw, err := Decompress(new(Buffer), packed); packed != nil && (err != nil || !bytes.Equal(raw, test.raw)) {
			t.Errorf("%s does not come back: %v", name, err)
		}
	}
}

func TestMoreThanAChunkIsNeverDecompressed(t *testing.T) {
	full := Compress(new(Buffer), make([]byte, MaxSize))
	for _, bomb := range [][]byte{encoder().EncodeAll(make([]byte, MaxSize+1), nil), slices.Concat(full, full)} {
		if _, err := Decompress(new(Buffer), bomb); !errors.Is(err, ErrCorrupt) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzDecodeRefs(f *testing.F) {
	f.Add(EncodeRefs(Sum([]byte("a")), Sum([]byte("bc"))))
	f.Fuzz(func(t *testing.T, b []byte) {
		if refs, err := DecodeRefs(b); err == nil && !bytes.Equal(EncodeRefs(refs...), b) {
			t.Fatalf("%x was read as %v", b, refs)
		}
	})
}
