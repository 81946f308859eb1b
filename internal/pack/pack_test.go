package pack_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/goleak"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/minio/md5-simd.(*md5Server).process"))
}

// put packs data as a stream, checks that it reads back, and says how many
// bytes were new.
func put(t *testing.T, c *packtest.Chunks, data []byte, offered ...chunk.Ref) (*manifest.Manifest, int) {
	t.Helper()
	m, fresh, err := c.Put(t.Context(), pack.Stream(bytes.NewReader(data), -1), offered)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := c.Read(m, &m.Files[0]); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("the file does not read back: %v", err)
	}
	return m, int(fresh)
}

func TestAFreshFileIsCutIntoFullChunks(t *testing.T) {
	for _, size := range []int{0, 1, mib, chunk.MaxSize - 1, chunk.MaxSize, chunk.MaxSize + 1} {
		var c packtest.Chunks
		data := packtest.Random(1, size)
		var want []chunk.Ref
		for piece := range slices.Chunk(data, chunk.MaxSize) {
			want = append(want, chunk.Sum(piece))
		}
		m, _ := put(t, &c, data)
		if !slices.Equal(m.Chunks, want) || len(m.Files[0].Extents) != len(want) {
			t.Errorf("%d bytes gave extents %v", size, m.Files[0].Extents)
		}
		again, fresh, err := c.Put(t.Context(), source(t, writeTree(t, tree{"f": data})+"/f"), m.Chunks)
		if err != nil || fresh != 0 || again.Digest() != m.Digest() {
			t.Errorf("%d bytes again, from a file: %d are new, %v", size, fresh, err)
		}
	}
}

func TestAnUpdateCostsLittleMoreThanItsEdits(t *testing.T) {
	var c packtest.Chunks
	old, edit := packtest.Random(1, 20*mib), packtest.Random(2, 256*kib)
	base, _ := put(t, &c, old)
	data := slices.Concat(old[:3*mib], edit[:128*kib], old[3*mib:9*mib], old[9*mib+128*kib:15*mib], edit[128*kib:], old[15*mib+128*kib:])
	m, fresh := put(t, &c, data, base.Chunks...)
	if fresh < len(edit) || fresh > len(edit)+3*100*kib || len(m.Files[0].Extents) > 9 {
		t.Errorf("%d bytes are new, in extents %v", fresh, m.Files[0].Extents)
	}
	if again, fresh := put(t, &c, data, m.Chunks...); fresh != 0 || !slices.Equal(again.Files[0].Extents, m.Files[0].Extents) {
		t.Errorf("again, %d bytes are new, in extents %v", fresh, again.Files[0].Extents)
	}
}

func TestAnInterruptedPutMakesOnlyTheMissingChunks(t *testing.T) {
	var c packtest.Chunks
	data := packtest.Random(1, 2*chunk.MaxSize+mib)
	whole, _ := put(t, &c, data)
	for _, arrived := range [][]int{{0}, {1}, {0, 2}} {
		var offered []chunk.Ref
		missing := len(data)
		for _, i := range arrived {
			offered, missing = append(offered, whole.Chunks[i]), missing-int(whole.Chunks[i].Size)
		}
		if m, fresh := put(t, &c, data, offered...); fresh != missing || len(m.Files[0].Extents) > 4 {
			t.Errorf("with chunks %v, %d bytes are new, want %d; extents %v", arrived, fresh, missing, m.Files[0].Extents)
		}
	}
}

func TestRepeatsMakeFewExtentsAndAreNeverSentAgain(t *testing.T) {
	noise := packtest.Random(1, chunk.MaxSize)
	zeros := make([]byte, 24*mib)
	fewZeros := slices.Concat(noise[:100*kib], zeros[:400*kib], noise[mib:2*mib])
	for name, test := range map[string]struct{ base, data []byte }{
		"zeros":                  {nil, zeros},
		"zeros between data":     {nil, slices.Concat(noise[:chunk.MaxSize-300*kib], zeros, noise[:99])},
		"more zeros than before": {fewZeros, slices.Concat(fewZeros, zeros)},
		"a short pattern":        {nil, bytes.Repeat([]byte("spate"), 4*mib)},
		"a pattern of one block": {nil, bytes.Repeat(noise[:block.Cut(noise).Size], 700)},
		"a pattern of 1 MiB":     {nil, bytes.Repeat(noise[:mib], 18)},
		"a chunk over and over":  {nil, bytes.Repeat(noise, 3)},
		"a pattern of 100 KiB":   {nil, bytes.Repeat(noise[:100*kib], 200)},
	} {
		t.Run(name, func(t *testing.T) {
			var c packtest.Chunks
			base, _ := put(t, &c, test.base)
			m, _ := put(t, &c, test.data, base.Chunks...)
			again, fresh := put(t, &c, test.data, m.Chunks...)
			if first, second := len(m.Files[0].Extents), len(again.Files[0].Extents); fresh != 0 || max(first, second) > 20 {
				t.Errorf("%d extents, then %d with %d new bytes", first, second, fresh)
			}
		})
	}
}

func TestTheChunkOfferedFirstWinsATie(t *testing.T) {
	var c packtest.Chunks
	data := packtest.Random(1, mib)
	a, _ := put(t, &c, slices.Concat([]byte("a"), data))
	b, _ := put(t, &c, slices.Concat([]byte("b"), data))
	if m, _ := put(t, &c, data, b.Chunks[0], a.Chunks[0]); !slices.Contains(m.Chunks, b.Chunks[0]) || slices.Contains(m.Chunks, a.Chunks[0]) {
		t.Errorf("extents are %v", m.Files[0].Extents)
	}
}

func TestABadStreamFailsThePut(t *testing.T) {
	ten := func() io.Reader { return strings.NewReader("0123456789") }
	for want, src := range map[string]pack.Source{
		"ended after 10 of 11 bytes": pack.Stream(ten(), 11),
		"longer than the 9 bytes":    pack.Stream(ten(), 9),
		"unexpected EOF":             pack.Stream(io.MultiReader(ten(), iotest.ErrReader(io.ErrUnexpectedEOF)), -1),
	} {
		if _, _, err := new(packtest.Chunks).Put(t.Context(), src, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCancellingEndsAPutOfAnIdleStream(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = w.Write([]byte("some"))
		cancel()
	}()
	if _, _, err := new(packtest.Chunks).Put(ctx, pack.Stream(r, -1), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
