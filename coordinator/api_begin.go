package coordinator

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

// How far a put looks for bytes to reuse.
const (
	ownBases       = 6
	uploadBases    = 3
	neighbourBases = 3
	// neighboursSeen is how many names on either side are considered.
	neighboursSeen = 500
	offerBatch     = 512 << 10
)

// publisherAPI is what publishers call.
type publisherAPI struct {
	pb.UnimplementedPublisherServer
	*coordinator
}

func (a publisherAPI) Begin(r *pb.BeginRequest, stream pb.Publisher_BeginServer) error {
	ctx := stream.Context()
	u, err := a.begin(ctx, r)
	if err != nil {
		return err
	}
	offer, err := a.offer(ctx, u, r.Size)
	if err != nil {
		return err
	}
	needed := r.Size
	for _, ref := range offer {
		needed -= int64(ref.Size)
	}
	// A put that may shrink to nothing is refused only when a chunk does not fit.
	if needed > 0 && !r.DryRun {
		if err = a.makeRoom(ctx, needed, a.shortOfRoom(needed)); isNoRoom(err) {
			a.abandon(ctx, u.Id)
		}
		if err != nil {
			return err
		}
	}
	a.Log.Info("put began", "release", u.Release, "upload", u.Id, "size", r.Size, "request", u.RequestId)
	response, size := &pb.BeginResponse{Upload: u}, 0
	for _, ref := range offer {
		blocks := a.Store.Blocks(ref.ID)
		response.Chunks = append(response.Chunks, &pb.ChunkBlocks{Ref: chunk.EncodeRefs(ref), Blocks: blocks})
		if size += chunk.RefSize + len(blocks); size > offerBatch {
			if err := stream.Send(response); err != nil {
				return err
			}
			response, size = new(pb.BeginResponse), 0
		}
	}
	return stream.Send(response)
}

func (a publisherAPI) begin(ctx context.Context, r *pb.BeginRequest) (*pb.Upload, error) {
	who, s := callerOf(ctx), a.Catalog.State()
	dest, err := who.path(r.Name)
	if err != nil {
		return nil, err
	}
	release, path, err := fsm.Place(s, dest)
	if err != nil {
		return nil, err
	}
	if err := who.may(release); err != nil {
		return nil, err
	}
	u := &pb.Upload{Key: who.key(), RequestId: who.request, Release: string(release), Path: string(path)}
	if u.Bases, err = chooseBases(s, who, release, r.Base); err != nil {
		return nil, err
	}
	result, err := a.propose(ctx, &pb.Command{Op: &pb.Command_Begin{Begin: u}})
	return result.Upload, err
}

// chooseBases lists what a put to release may reuse, the most promising first.
func chooseBases(s *catalog.State, who caller, release name.Path, named string) (bases []*pb.Base, err error) {
	var versions []*pb.Version
	if named != "" {
		base, err := who.path(named)
		if err == nil {
			_, err = fsm.FindRelease(s, base)
		}
		if err != nil {
			return nil, status.Errorf(status.Code(err), "--base: %s", status.Convert(err).Message())
		}
		versions = recentVersions(s, base, 1)
	}
	versions = append(versions, recentVersions(s, release, ownBases)...)
	if named == "" {
		versions = append(versions, neighbours(s, release, who.prefix())...)
	}
	for _, v := range versions {
		bases = append(bases, &pb.Base{Id: v.Id, Release: v.Release, Number: v.Number})
	}
	var uploads []*pb.Base
	for u := range s.Uploads() {
		if name.Path(u.Release) == release && !u.Done {
			uploads = append(uploads, &pb.Base{Id: u.Id, Release: u.Release})
		}
	}
	return append(bases, uploads[max(len(uploads)-uploadBases, 0):]...), nil
}

// recentVersions lists the live version and then the newest others.
func recentVersions(s *catalog.State, release name.Path, limit int) (versions []*pb.Version) {
	live := s.Live(release)
	if live != nil {
		versions = append(versions, live)
	}
	for v := range s.Versions(release) {
		if len(versions) == limit {
			break
		}
		if v != live && !v.Purged {
			versions = append(versions, v)
		}
	}
	return versions
}

// neighbours lists the newest versions of other releases in the same folder.
func neighbours(s *catalog.State, release, prefix name.Path) (versions []*pb.Version) {
	folder := ""
	if release.Dir() != "" {
		folder = string(release.Dir()) + "/"
	}
	for _, side := range []iter.Seq[*pb.Release]{s.ReleasesBefore(folder, string(release)), s.Releases(folder, string(release))} {
		seen := 0
		for r := range side {
			if n := name.Path(r.Name); n != release && n.Dir() == release.Dir() && n.Within(prefix) {
				versions = append(versions, recentVersions(s, n, 1)...)
			}
			if seen++; seen == neighboursSeen {
				break
			}
		}
	}
	slices.SortFunc(versions, func(a, b *pb.Version) int { return cmp.Compare(b.Id, a.Id) })
	return versions[:min(len(versions), neighbourBases)]
}

// offer lists the chunks whose blocks the client is told of. Block lists are
// under a thousandth of their chunks' size, and the budget keeps a small put
// from paying for a huge neighbour's.
func (a publisherAPI) offer(ctx context.Context, u *pb.Upload, size int64) (offer []chunk.Ref, err error) {
	budget := int64(math.MaxInt64)
	if size >= 0 && size < 1<<50 {
		budget = 16*size + min(1024*size, 4<<30) + 2*chunk.MaxSize
	}
	s := a.Catalog.State()
	lists, err := a.replacedChunks(ctx, s, u)
	if err != nil {
		return nil, err
	}
	seen := map[chunk.ID]bool{}
	add := func(refs []chunk.Ref) {
		for _, ref := range refs {
			if budget > 0 && !seen[ref.ID] && a.Store.Has(ref.ID) {
				seen[ref.ID] = true
				budget -= int64(ref.Size)
				offer = append(offer, ref)
			}
		}
	}
	add(lists)
	for _, base := range u.Bases {
		refs, err := a.baseChunks(ctx, s, base)
		if err != nil {
			return nil, err
		}
		add(refs)
	}
	return offer, nil
}

// replacedChunks lists the chunks of the files that a put under a tree replaces.
func (a publisherAPI) replacedChunks(ctx context.Context, s *catalog.State, u *pb.Upload) (refs []chunk.Ref, err error) {
	i := slices.IndexFunc(u.Bases, func(b *pb.Base) bool { return b.Release == u.Release && b.Number != 0 })
	if u.Path == "" || i < 0 {
		return nil, nil
	}
	m, err := a.baseManifest(ctx, s, u.Bases[i])
	if m == nil {
		return nil, err
	}
	for _, f := range m.Under(name.Path(u.Path)) {
		for _, e := range f.Extents {
			refs = append(refs, m.Chunks[e.Chunk])
		}
	}
	return refs, nil
}

// baseChunks lists the chunks that a base lets a put point into.
func (c *coordinator) baseChunks(ctx context.Context, s *catalog.State, base *pb.Base) ([]chunk.Ref, error) {
	if base.Number == 0 {
		return s.UploadChunks(cluster.ContentID(base.Id)), nil
	}
	if refs, read := c.Inventory.Listed(cluster.ContentID(base.Id)); read {
		return refs, nil
	}
	m, err := c.baseManifest(ctx, s, base)
	if m == nil {
		return nil, err
	}
	return m.Chunks, nil
}

// baseManifest returns nil for a base that is not a kept version.
func (c *coordinator) baseManifest(ctx context.Context, s *catalog.State, base *pb.Base) (*manifest.Manifest, error) {
	v := s.Version(name.Path(base.Release), cluster.Version(base.Number))
	if v == nil {
		return nil, nil
	}
	return c.Content.Manifest(ctx, v)
}
