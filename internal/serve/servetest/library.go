// Package servetest gives tests of the download port something to serve.
package servetest

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/store"
	"spate/proto/pb"
)

// LinkKey signs a Library's links.
var LinkKey = []byte("the key of a test's links")

// Files are the contents of a version. A file release has one, at the empty path.
type Files map[name.Path][]byte

// Library is a real catalog and chunk store. It implements serve.Content.
type Library struct {
	Catalog *catalog.Replica
	Store   *store.Store
	Pins    atomic.Int64 // held now

	t         testing.TB
	manifests sync.Map // by version ID
}

// New returns the library of a cluster that has had a node and has no releases.
func New(t testing.TB) *Library {
	dir, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	replica, err1 := catalog.OpenReplica(filepath.Join(dir, "catalog.db"), quiet)
	chunks, err2 := store.Open(dir, 0, quiet)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = replica.Close(), chunks.Close() })
	l := &Library{Catalog: replica, Store: chunks, t: t}
	l.Put(&pb.Cluster{Epoch: 1, LinkKey: LinkKey, HadNode: true})
	return l
}

// Put stores records in the catalog, as one change.
func (l *Library) Put(records ...proto.Message) {
	edit := l.Catalog.State().Edit()
	for _, r := range records {
		edit.Put(r)
	}
	l.Catalog.Apply(edit.Change(), 0)
}

// Publish makes files the live version of a release, in whole chunks. The
// records may be changed first by edits.
func (l *Library) Publish(release name.Path, files Files, edits ...func(*pb.Release, *pb.Version)) *pb.Version {
	return l.PublishManifest(release, l.Cut(files, chunk.MaxSize, 1), edits...)
}

// Cut stores files as extents of the given length, dealt out in turn to several
// chunks at a time, as a series of updates would leave them.
func (l *Library) Cut(files Files, extent, ways int) *manifest.Manifest {
	m := new(manifest.Manifest)
	var chunks [][]byte
	filling, turn := slices.Repeat([]int{-1}, ways), 0
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f := manifest.File{Path: path, Size: int64(len(files[path])), SHA256: sha256.Sum256(files[path])}
		for piece := range slices.Chunk(files[path], extent) {
			if filling[turn] < 0 || len(chunks[filling[turn]])+len(piece) > chunk.MaxSize {
				filling[turn], chunks = len(chunks), append(chunks, nil)
			}
			i := filling[turn]
			f.Extents = append(f.Extents, manifest.Extent{Chunk: uint32(i), Offset: uint32(len(chunks[i])), Length: uint32(len(piece))})
			chunks[i], turn = append(chunks[i], piece...), (turn+1)%ways
		}
		m.Files = append(m.Files, f)
	}
	for _, data := range chunks {
		ref := chunk.Sum(data)
		if err := l.Store.Put(ref, data, store.Extras{}); err != nil {
			l.t.Fatal(err)
		}
		m.Chunks = append(m.Chunks, ref)
	}
	return m
}

// PublishManifest is Publish for content that is already stored.
func (l *Library) PublishManifest(release name.Path, m *manifest.Manifest, edits ...func(*pb.Release, *pb.Version)) *pb.Version {
	state, digest := l.Catalog.State(), m.Digest()
	number, seq := state.Release(release).GetLastNumber()+1, uint64(state.Seq())+1
	created := timestamppb.New(time.Date(2026, 1, int(number), 0, 0, 0, 0, time.UTC))
	r := &pb.Release{Name: string(release), Live: number, LastNumber: number}
	v := &pb.Version{
		Release: r.Name, Number: number, Id: seq, ShownSeq: seq, CreatedAt: created, LiveAt: created,
		Content: &pb.Content{Tree: m.IsTree(), Files: int64(len(m.Files)), Size: m.Size(), Sha256: digest[:]},
	}
	for _, edit := range edits {
		edit(r, v)
	}
	l.manifests.Store(v.Id, m)
	l.Put(r, v)
	return v
}

// Manifest returns what was published as v.
func (l *Library) Manifest(_ context.Context, v *pb.Version) (*manifest.Manifest, error) {
	m, ok := l.manifests.Load(v.Id)
	if !ok {
		return nil, errors.New("no such manifest")
	}
	return m.(*manifest.Manifest), nil
}

// Pin counts in Pins.
func (l *Library) Pin(cluster.ContentID) func() {
	l.Pins.Add(1)
	return func() { l.Pins.Add(-1) }
}

// Open fails at once for a chunk that is not in the store.
func (l *Library) Open(_ context.Context, ref chunk.Ref) (*store.Handle, error) {
	return l.Store.Acquire(ref.ID)
}

// Prefetch has nowhere to fetch from.
func (l *Library) Prefetch(chunk.Ref) {}

// Bytes returns random bytes that depend only on their number.
func Bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}).Read(b)
	return b
}
