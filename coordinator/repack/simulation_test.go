package repack_test

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"spate/coordinator/repack"
	"spate/internal/manifest"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	keptBefore = 5 // versions, besides the live one
)

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// release does what a cluster does with successive puts of one name.
type release struct {
	chunks   packtest.Chunks
	versions []*manifest.Manifest // kept ones, newest first
	disk     int64
}

// put returns the bytes that were new, and those that repacking moved.
func (r *release) put(t failer, src pack.Source) (fresh, moved int64) {
	t.Helper()
	ctx := context.Background()
	m, fresh, err := r.chunks.Put(ctx, src, packtest.Refs(r.versions...))
	must(t, err)
	kept := r.versions[:min(len(r.versions), keptBefore)]
	if fresh > 0 {
		moves := repack.Plan(m, kept)
		m, err = moves.Apply(ctx, m, &r.chunks)
		must(t, err)
		must(t, m.Check())
		moved = moves.Bytes()
	}
	r.versions = append([]*manifest.Manifest{m}, kept...)
	r.disk = r.chunks.Collect(r.versions...)
	return fresh, moved
}

func stream(data []byte) pack.Source { return pack.Stream(bytes.NewReader(data), int64(len(data))) }

// history is what a run of updates cost, as fractions of the file's size.
type history struct {
	first, mean, worst float64 // traffic of an update
	disk               float64 // the most ever, over the kept versions' distinct bytes
	meanExtent         int
}

// simulate updates a file 100 times with inserts, cuts and overwrites.
func simulate(t failer, r *release, data []byte, edits, editSize int) (h history) {
	const updates = 100
	noise := rand.NewChaCha8([32]byte{7, 7})
	dice := rand.New(noise)
	var sizes, written []int // of each version
	for update := range updates {
		wrote := 0
		for i := range edits {
			kind, at := (update*edits+i)%3, dice.IntN(len(data)-editSize)
			added := make([]byte, min(2-kind, 1)*editSize)
			_, _ = noise.Read(added)
			data, wrote = slices.Replace(data, at, at+min(kind, 1)*editSize, added...), wrote+len(added)
		}
		fresh, moved := r.put(t, stream(data))
		cost := float64(fresh+moved) / float64(len(data))
		h.first, h.mean, h.worst = cmp.Or(h.first, cost), h.mean+cost/updates, max(h.worst, cost)

		sizes, written = append(sizes, len(data)), append(written, wrote)
		oldest := max(0, update-keptBefore)
		distinct := sizes[oldest]
		for _, n := range written[oldest+1:] {
			distinct += n
		}
		h.disk = max(h.disk, float64(r.disk)/float64(distinct))
	}
	live := r.versions[0]
	if got, err := r.chunks.Read(live, &live.Files[0]); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("the last version does not read back: %v", err)
	}
	h.meanExtent = len(data) / len(live.Files[0].Extents)
	return h
}

func TestAHundredUpdatesKeepDiskAndTrafficBounded(t *testing.T) {
	// Growing the file by steps gives it as many chunks as a much larger one has.
	var r release
	data := packtest.Random(1, 16*mib)
	for size := mib / 2; size <= len(data); size += mib / 2 {
		r.put(t, stream(data[:size]))
	}
	h := simulate(t, &r, data, 1, 160*kib)
	t.Logf("%+v", h)
	if h.disk > 1.5 || h.first > 0.02 || h.mean > 0.02 || h.meanExtent < 64*kib {
		t.Errorf("the updates cost %+v", h)
	}
}

// BenchmarkHundredUpdates runs the same at full size.
func BenchmarkHundredUpdates(b *testing.B) {
	for b.Loop() {
		var r release
		data := packtest.Random(1, 256*mib)
		r.put(b, stream(data))
		h := simulate(b, &r, data, 20, 128*kib)
		b.ReportMetric(h.disk, "disk/distinct")
		b.ReportMetric(100*h.first, "%first")
		b.ReportMetric(100*h.mean, "%mean")
		b.ReportMetric(100*h.worst, "%worst")
		b.ReportMetric(float64(h.meanExtent)/kib, "KiB/extent")
	}
}
