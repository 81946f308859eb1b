package coordinator

import (
	"context"
	"crypto/sha256"
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
)

// trustedBases is how many bases are searched for files that need no reading.
const trustedBases = 2

// knownFile is a file of a base, whose digest was checked when it was put.
type knownFile struct {
	*manifest.File
	in *manifest.Manifest
}

// verify checks what a client's manifest claims: that it may use each chunk,
// and each file's SHA-256. A file that a base already has takes the base's
// extents instead of being read, so an update costs only what changed.
func (s *sealing) verify(ctx context.Context, m *manifest.Manifest) (*manifest.Manifest, error) {
	if err := s.checkChunks(ctx, m); err != nil {
		return nil, err
	}
	if err := s.checkReach(ctx, m); err != nil {
		return nil, err
	}
	known, err := s.knownFiles(ctx, m)
	if err != nil {
		return nil, err
	}
	var b manifest.Builder
	var unknown []*manifest.File
	for i := range m.Files {
		f := m.Files[i]
		if k := known[f.SHA256]; k.File != nil && k.Size == f.Size && s.holdsFile(k) {
			f.Extents = k.Extents
			b.Add(f, k.in.Chunks)
			continue
		}
		unknown = append(unknown, &m.Files[i])
		b.Add(f, m.Chunks)
	}
	return b.Manifest(), s.checkDigests(ctx, m, unknown)
}

func (s *sealing) checkChunks(ctx context.Context, m *manifest.Manifest) error {
	foreign := make(map[chunk.Ref]struct{}, len(m.Chunks))
	for _, ref := range m.Chunks {
		foreign[ref] = struct{}{}
	}
	allow := func(refs []chunk.Ref) {
		for _, ref := range refs {
			delete(foreign, ref)
		}
	}
	allow(s.state.UploadChunks(cluster.ContentID(s.upload.Id)))
	for _, base := range s.upload.Bases {
		if len(foreign) == 0 {
			break
		}
		refs, err := s.baseChunks(ctx, s.state, base)
		if err != nil {
			return err
		}
		allow(refs)
	}
	for ref := range foreign {
		return status.Errorf(codes.FailedPrecondition,
			"chunk %s was neither uploaded nor is it in a version that this put may reuse; run the put again", ref.ID.Short())
	}
	return nil
}

func (s *sealing) checkReach(ctx context.Context, m *manifest.Manifest) error {
	covered := func(reach manifest.Usage) bool { return reach.Covers(m) }
	reach, err := s.reach(ctx, s.state, s.upload, m.Chunks, covered)
	if reach == nil || covered(reach) {
		return err
	}
	return status.Error(codes.FailedPrecondition, "the put points at bytes that are in no version that its token may reuse; run the put again")
}

// knownFiles finds m's digests in the first bases.
func (s *sealing) knownFiles(ctx context.Context, m *manifest.Manifest) (map[manifest.Digest]knownFile, error) {
	known := map[manifest.Digest]knownFile{}
	for _, base := range s.upload.Bases[:min(len(s.upload.Bases), trustedBases)] {
		// A base that shares no chunk with m has none of its files.
		refs, err := s.baseChunks(ctx, s.state, base)
		if err != nil {
			return nil, err
		}
		if base.Number == 0 || !shareChunk(refs, m.Chunks) || len(known) >= len(m.Files)/2 && len(known) > 0 {
			continue
		}
		in, err := s.baseManifest(ctx, s.state, base)
		if in == nil {
			return nil, err
		}
		for i := range in.Files {
			if f := &in.Files[i]; known[f.SHA256].File == nil {
				known[f.SHA256] = knownFile{f, in}
			}
		}
	}
	return known, nil
}

func shareChunk(a, b []chunk.Ref) bool {
	inA := make(map[chunk.ID]bool, len(a))
	for _, ref := range a {
		inA[ref.ID] = true
	}
	return slices.ContainsFunc(b, func(ref chunk.Ref) bool { return inA[ref.ID] })
}

// holdsFile is false for a file that has lost a chunk: putting it again is then
// the way to mend it.
func (s *sealing) holdsFile(k knownFile) bool {
	return !slices.ContainsFunc(k.Extents, func(e manifest.Extent) bool { return !s.Store.Has(k.in.Chunks[e.Chunk].ID) })
}

func (s *sealing) checkDigests(ctx context.Context, m *manifest.Manifest, files []*manifest.File) error {
	readers, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	bufferSize := min(m.Size()+1, 256<<10)
	for range min(runtime.GOMAXPROCS(0), len(files), 8) {
		readers.Go(func() error {
			buf := make([]byte, bufferSize)
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if err := s.checkDigest(ctx, m, files[i], buf); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return readers.Wait()
}

func (s *sealing) checkDigest(ctx context.Context, m *manifest.Manifest, f *manifest.File, buf []byte) error {
	sum := sha256.New()
	for _, e := range f.Extents {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		h, err := s.Content.Open(ctx, m.Chunks[e.Chunk])
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(sum, io.NewSectionReader(h.File, int64(e.Offset), int64(e.Length)), buf)
		h.Release()
		if err != nil {
			return err
		}
	}
	if got := manifest.Digest(sum.Sum(nil)); got != f.SHA256 {
		path := name.Path(s.upload.Release).Join(name.Path(s.upload.Path)).Join(f.Path)
		return status.Errorf(codes.DataLoss, "%q was said to have the SHA-256 %s, but its stored bytes have %s", path, f.SHA256, got)
	}
	return nil
}
