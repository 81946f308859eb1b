package coordinator

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/coordinator/repack"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/store"
	"spate/proto/pb"
)

const (
	// maxInline is the largest manifest that goes into raft itself.
	maxInline = 8 << 10
	// maxDiffPaths bounds each list of a dry run.
	maxDiffPaths = 10_000
	maxDiffBytes = 4 << 20
)

// sealing turns the manifest that a client sent into an upload's content.
type sealing struct {
	*coordinator
	state    *catalog.State
	upload   *pb.Upload
	live     *pb.Version // nil if the release has none
	response *pb.SealResponse
}

func (a publisherAPI) Seal(stream pb.Publisher_SealServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	_, done, err := a.upload(ctx, first.Upload)
	if err != nil {
		return err
	}
	defer done()
	data, err := gather(nil, first, stream.Recv, manifest.MaxEncodedSize)
	if err != nil {
		return err
	}
	m, err := manifest.Decode(data)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if _, err := a.awake(ctx, first.Upload); err != nil {
		return err
	}
	s := &sealing{coordinator: a.coordinator, state: a.Catalog.State(), response: new(pb.SealResponse)}
	if s.upload, err = fsm.OpenUpload(s.state, first.Upload); err != nil {
		return err
	}
	s.live = s.state.Live(name.Path(s.upload.Release))
	defer a.Inventory.Pin(cluster.ContentID(s.live.GetId()))()
	if first.DryRun {
		err = s.rehearse(ctx, m)
	} else {
		err = s.seal(ctx, m)
	}
	if err != nil {
		return err
	}
	return stream.SendAndClose(s.response)
}

func (s *sealing) seal(ctx context.Context, m *manifest.Manifest) (err error) {
	if m, err = s.verify(ctx, m); err != nil {
		return err
	}
	if m, err = s.merge(ctx, m, false); err != nil {
		return err
	}
	if len(s.state.UploadChunks(cluster.ContentID(s.upload.Id))) > 0 {
		moves, err := s.planRepack(ctx, m)
		if err != nil {
			return err
		}
		if m, err = moves.Apply(ctx, m, repackStore{s, ctx, m}); err != nil {
			return err
		}
	}
	return s.record(ctx, m)
}

// record makes m, a whole version, the upload's content.
func (s *sealing) record(ctx context.Context, m *manifest.Manifest) error {
	encoded, err := m.Encode()
	if err != nil {
		return err
	}
	seal := &pb.Seal{Upload: s.upload.Id, Content: describe(m)}
	if s.upload.Path != "" {
		seal.Parent = s.live.Number
	}
	if len(encoded) <= maxInline {
		seal.Content.Inline = encoded
	} else {
		refs, fresh, err := s.addBytes(ctx, s.upload.Id, encoded)
		if err != nil {
			return err
		}
		seal.Content.Chunks = chunk.EncodeRefs(refs...)
		s.response.ExtraBytes += fresh
	}
	_, err = s.propose(ctx, &pb.Command{Op: &pb.Command_Seal{Seal: seal}})
	return err
}

// rehearse answers a dry run.
func (s *sealing) rehearse(ctx context.Context, m *manifest.Manifest) (err error) {
	if m, err = s.merge(ctx, m, true); err != nil {
		return err
	}
	held := slices.DeleteFunc(slices.Clone(m.Chunks), func(ref chunk.Ref) bool { return !s.Store.Has(ref.ID) })
	s.response.Lacking = s.fleet.Lacking(held)
	s.response.Warning = fsm.Objection(s.state, s.upload, s.response.Content)
	if len(held) < len(m.Chunks) {
		if _, err := s.planRepack(ctx, m); err != nil {
			return err
		}
	}
	encoded, err := m.Encode()
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(encoded, chunk.MaxSize) {
		if len(encoded) > maxInline && !s.Store.Has(chunk.Sum(piece).ID) {
			s.response.ExtraBytes += int64(len(piece))
		}
	}
	return nil
}

func describe(m *manifest.Manifest) *pb.Content {
	digest := m.Digest()
	return &pb.Content{Tree: m.IsTree(), Files: int64(len(m.Files)), Size: m.Size(), Sha256: digest[:]}
}

// merge returns the whole version that m makes, and notes how it differs from
// the live one.
func (s *sealing) merge(ctx context.Context, m *manifest.Manifest, withPaths bool) (_ *manifest.Manifest, err error) {
	var live *manifest.Manifest
	if s.live != nil {
		if live, err = s.Content.Manifest(ctx, s.live); err != nil {
			return nil, err
		}
	}
	release := name.Path(s.upload.Release)
	if s.upload.Path != "" {
		if live == nil || !live.IsTree() {
			return nil, status.Errorf(codes.FailedPrecondition, "the tree %q was removed or replaced while this put ran", release)
		}
		if m, err = live.Graft(name.Path(s.upload.Path), m); err == nil {
			err = m.Check()
		}
		if err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
	}
	for i := range m.Files {
		if path := m.Files[i].Path; len(release)+1+len(path) > name.MaxLen && path != "" {
			return nil, status.Error(codes.InvalidArgument, release.Join(path).Check().Error())
		}
	}
	s.response.Content, s.response.Diff = describe(m), diff(m.Compare(live), withPaths)
	return m, nil
}

func diff(d manifest.Difference, withPaths bool) *pb.Diff {
	out := &pb.Diff{Added: int64(len(d.Added)), Changed: int64(len(d.Changed)), Removed: int64(len(d.Removed)), Unchanged: int64(d.Unchanged)}
	if withPaths {
		out.AddedPaths, out.ChangedPaths, out.RemovedPaths = somePaths(d.Added), somePaths(d.Changed), somePaths(d.Removed)
	}
	return out
}

func somePaths(paths []name.Path) (out []string) {
	size := 0
	for _, p := range paths {
		if size += len(p); len(out) == maxDiffPaths || size > maxDiffBytes {
			break
		}
		out = append(out, string(p))
	}
	return out
}

// planRepack reads the other kept versions only if m alone looks wasteful.
func (s *sealing) planRepack(ctx context.Context, m *manifest.Manifest) (repack.Moves, error) {
	moves := repack.Plan(m, nil)
	if moves.Bytes() == 0 {
		return moves, nil
	}
	var kept []*manifest.Manifest
	for _, base := range s.upload.Bases {
		other, err := s.baseManifest(ctx, s.state, base)
		if err != nil {
			return moves, err
		}
		if other != nil {
			kept = append(kept, other)
		}
	}
	moves = repack.Plan(m, kept)
	s.response.ExtraBytes += moves.Bytes()
	return moves, nil
}

// repackStore lets the repacker read old chunks and add new ones to the upload.
type repackStore struct {
	*sealing
	ctx context.Context
	of  *manifest.Manifest
}

func (r repackStore) ReadAt(id chunk.ID, p []byte, offset int64) error {
	if err := r.Store.ReadAt(id, p, offset); !errors.Is(err, store.ErrMissing) {
		return err
	}
	i := slices.IndexFunc(r.of.Chunks, func(ref chunk.Ref) bool { return ref.ID == id })
	return r.Content.ReadAt(r.ctx, r.of.Chunks[i], p, offset)
}

func (r repackStore) Blocks(id chunk.ID) []byte { return r.Store.Blocks(id) }

func (r repackStore) Add(ctx context.Context, ref chunk.Ref, data, blocks []byte) error {
	return r.addChunk(ctx, r.upload.Id, ref, data, blocks)
}
