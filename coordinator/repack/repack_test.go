package repack_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"spate/coordinator/repack"
	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
	_ "spate/internal/seeded"
)

// slice returns a file made of the given extents of one chunk.
func slice(ref chunk.Ref, extents ...manifest.Extent) *manifest.Manifest {
	f := manifest.File{Extents: extents}
	for _, e := range extents {
		f.Size += int64(e.Length)
	}
	return &manifest.Manifest{Chunks: []chunk.Ref{ref}, Files: []manifest.File{f}}
}

func TestBytesThatAKeptVersionUsesAreNotDead(t *testing.T) {
	ref := chunk.Ref{Size: 1000}
	m := slice(ref, manifest.Extent{Length: 100}, manifest.Extent{Offset: 50, Length: 100})
	if moved := repack.Plan(m, nil).Bytes(); moved != 150 {
		t.Errorf("alone, %d bytes move, want 150", moved)
	}
	if moved := repack.Plan(m, []*manifest.Manifest{slice(ref, manifest.Extent{Offset: 200, Length: 800})}).Bytes(); moved != 0 {
		t.Errorf("beside a version that uses the rest, %d bytes move", moved)
	}
}

func TestAMissingChunkFailsTheRepack(t *testing.T) {
	m := slice(chunk.Ref{Size: 1000}, manifest.Extent{Length: 100})
	if _, err := repack.Plan(m, nil).Apply(t.Context(), m, new(packtest.Chunks)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestMovedBytesFillSeveralChunksAndAreReused(t *testing.T) {
	var r release
	old := packtest.Random(1, 4*chunk.MaxSize)
	r.put(t, stream(old))
	var data []byte
	for piece := range slices.Chunk(old, chunk.MaxSize/2) {
		data = append(data, piece[:2*mib]...)
	}
	m, _, err := r.chunks.Put(t.Context(), stream(data), r.versions[0].Chunks)
	must(t, err)
	moves := repack.Plan(m, nil)
	m, err = moves.Apply(t.Context(), m, &r.chunks)
	must(t, err)
	if disk := r.chunks.Collect(m); moves.Bytes() <= chunk.MaxSize || moves.Bytes() > 13*mib || disk > int64(len(data))*14/10 {
		t.Errorf("%d bytes moved, which leaves %d on disk", moves.Bytes(), disk)
	}
	r.versions = []*manifest.Manifest{m}
	if fresh, _ := r.put(t, stream(data)); fresh != 0 {
		t.Errorf("%d bytes had to be sent again", fresh)
	}
	_, err = r.chunks.Read(m, &m.Files[0])
	must(t, err)
}

func TestTinyExtentsAreJoinedAndStayJoined(t *testing.T) {
	var r release
	old := packtest.Random(1, 6*mib)
	r.put(t, stream(old))
	data := slices.Clone(old[:mib])
	for rest := old[mib:]; len(rest) > 0; { // The other blocks, backwards.
		size := block.Cut(rest).Size
		data, rest = slices.Insert(data, mib, rest[:size]...), rest[size:]
	}
	_, moved := r.put(t, stream(data))
	extents := len(r.versions[0].Files[0].Extents)
	if moved == 0 || moved > 3*mib || extents > 8+len(data)/(64*kib) {
		t.Errorf("%d bytes moved, which leaves %d extents", moved, extents)
	}
	data[0]++
	if _, moved := r.put(t, stream(data)); moved != 0 {
		t.Errorf("the next update moved %d bytes", moved)
	}
}

type tree map[name.Path][]byte

// edit changes one file, to new bytes, zeros, or pieces of any file.
func (files tree) edit(t *rapid.T) {
	paths := rapid.SampledFrom([]name.Path{"a", "b", "c", "d"})
	size := rapid.SampledFrom([]int{0, 1, 900, 20 * kib, 150 * kib, 400 * kib})
	var data []byte
	for range rapid.IntRange(0, 3).Draw(t, "pieces") {
		switch rapid.IntRange(0, 3).Draw(t, "kind") {
		case 0:
			data = append(data, packtest.Random(rapid.Byte().Draw(t, "seed"), size.Draw(t, "size"))...)
		case 1:
			data = append(data, make([]byte, size.Draw(t, "size"))...)
		default:
			other := files[paths.Draw(t, "from")]
			other = other[rapid.IntRange(0, len(other)).Draw(t, "skip"):]
			data = append(data, other[:len(other)-rapid.IntRange(0, len(other)).Draw(t, "trim")]...)
		}
	}
	files[paths.Draw(t, "to")] = data
}

func (files tree) source(t failer, dir string) pack.Source {
	for path, data := range files {
		must(t, os.WriteFile(filepath.Join(dir, string(path)), data, 0o644))
	}
	src, err := pack.Path(dir)
	must(t, err)
	return src
}

func TestEveryFileReadsBackAndIsNeverSentTwice(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		var r release
		dir, files := outer.TempDir(), tree{"a": packtest.Random(0, 500*kib)}
		for range rapid.IntRange(1, 6).Draw(t, "puts") {
			for range rapid.IntRange(1, 3).Draw(t, "edits") {
				files.edit(t)
			}
			r.versions = r.versions[:rapid.IntRange(0, len(r.versions)).Draw(t, "kept")]
			src := files.source(t, dir)
			r.put(t, src)
			m := r.versions[0]
			again, fresh, err := r.chunks.Put(t.Context(), src, m.Chunks)
			if err != nil || fresh != 0 {
				t.Fatalf("the same tree has %d new bytes: %v", fresh, err)
			}
			for path, want := range files {
				for _, m := range []*manifest.Manifest{m, again} {
					if got, err := r.chunks.Read(m, m.Find(path)); err != nil || !bytes.Equal(got, want) {
						t.Fatalf("%s does not read back: %v", path, err)
					}
				}
			}
		}
	})
}
