package coordinator

import (
	"context"
	"math"
	"slices"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

// offerBatch is how many bytes of block lists go into one message.
const offerBatch = 512 << 10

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
	s := a.Catalog.State()
	offer, err := a.offer(ctx, s, u, r.Size)
	if err != nil {
		return err
	}
	reach, err := a.reach(ctx, s, u, offer, func(found manifest.Usage) bool { return !slices.ContainsFunc(offer, found.Partial) })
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
		blocks, ok := a.blocksWithin(reach, ref)
		if !ok {
			continue
		}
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
	if u.Bases, err = chooseBases(s, who, u, r.Base); err != nil {
		return nil, err
	}
	result, err := a.propose(ctx, &pb.Command{Op: &pb.Command_Begin{Begin: u}})
	return result.Upload, err
}

// offer lists the chunks whose blocks the client is told of. Those that the put
// replaces or has sent before come first, so that no huge neighbour crowds them out.
func (a publisherAPI) offer(ctx context.Context, s *catalog.State, u *pb.Upload, size int64) (offer []chunk.Ref, err error) {
	budget, offered, seen := int64(math.MaxInt64), int64(0), map[chunk.ID]bool{}
	add := func(refs []chunk.Ref) {
		for _, ref := range refs {
			if offered < budget && !seen[ref.ID] && a.Store.Has(ref.ID) {
				seen[ref.ID] = true
				offered += int64(ref.Size)
				offer = append(offer, ref)
			}
		}
	}
	if size >= 0 {
		budget = offerBudget(size)
	}
	replaced, err := a.replacedChunks(ctx, s, u)
	if err != nil {
		return nil, err
	}
	add(replaced)
	add(triedChunks(s, u))
	// A stream into a tree, such as one file by FTP, is taken to be about as large
	// as those. Each would otherwise pay for the block lists of the whole tree.
	if size < 0 && u.Path != "" {
		budget = offerBudget(max(offered, chunk.MaxSize))
	}
	for _, base := range u.Bases {
		refs, err := a.baseChunks(ctx, s, base)
		if err != nil {
			return nil, err
		}
		add(refs)
	}
	return offer, nil
}

// offerBudget is how many bytes of chunks a put of the given size is offered.
// Block lists are under a thousandth of their chunks' size, and the budget keeps
// a small put from paying for a huge neighbour's.
func offerBudget(size int64) int64 {
	size = min(size, 1<<50)
	return 16*size + min(1024*size, 4<<30) + 2*chunk.MaxSize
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
