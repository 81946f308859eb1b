package pack_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"spate/internal/name"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
)

// discard is a sink that offers nothing and keeps nothing.
type discard struct{ onProgress func() }

func (*discard) Index(context.Context) (*pack.Index, error) { return new(pack.Index), nil }
func (*discard) Store(context.Context, pack.Chunk) error    { return nil }

func (d *discard) Progress(_, _ int64) {
	if d.onProgress != nil {
		d.onProgress()
	}
}

func benchmarkFresh(b *testing.B, files tree) {
	dir := writeTree(b, files)
	b.ReportAllocs()
	for b.Loop() {
		src := source(b, dir)
		b.SetBytes(src.Size())
		_, err := pack.Pack(b.Context(), src, &discard{})
		must(b, err)
	}
}

func BenchmarkOneMiB(b *testing.B) { benchmarkFresh(b, tree{"f": packtest.Random(1, mib)}) }

func BenchmarkLargeFile(b *testing.B) { benchmarkFresh(b, tree{"f": packtest.Random(1, 256*mib)}) }

func BenchmarkSmallFiles(b *testing.B) {
	files := tree{}
	for data := range slices.Chunk(packtest.Random(1, 20_000*kib), kib) {
		files[name.Path(fmt.Sprintf("%d/%d", len(files)/100, len(files)))] = data
	}
	benchmarkFresh(b, files)
}

func BenchmarkUpdate(b *testing.B) {
	var c packtest.Chunks
	data := packtest.Random(1, 256*mib)
	base, _, err := c.Put(b.Context(), source(b, writeTree(b, tree{"f": data})), nil)
	must(b, err)
	for i := range 20 {
		at := i * 12 * mib
		data = slices.Replace(data, at, at+min(i%3, 1)*128*kib, packtest.Random(byte(i+2), min(2-i%3, 1)*128*kib)...)
	}
	src := source(b, writeTree(b, tree{"f": data}))
	b.SetBytes(src.Size())
	for b.Loop() {
		_, fresh, err := c.Put(b.Context(), src, base.Chunks)
		must(b, err)
		b.ReportMetric(100*float64(fresh)/float64(len(data)), "%new")
	}
}
