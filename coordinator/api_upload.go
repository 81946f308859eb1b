package coordinator

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator/fsm"
	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/store"
	"spate/proto/pb"
)

// upload finds one of the caller's uploads, and keeps it from going idle until
// done is called.
func (c *coordinator) upload(ctx context.Context, id uint64) (u *pb.Upload, done func(), err error) {
	r := c.reign.Load()
	if r == nil {
		return nil, nil, c.notLeader()
	}
	if u, err = fsm.OpenUpload(c.Catalog.State(), id); err != nil {
		return nil, nil, err
	}
	if u.Actor != callerOf(ctx).token.Id {
		return nil, nil, status.Errorf(codes.PermissionDenied, "upload %d belongs to another token", id)
	}
	return u, r.attend(id), nil
}

// frame is one message of a stream that carries bytes.
type frame interface{ GetData() []byte }

// gather appends the bytes of first and of the frames after it to data.
func gather[F frame](data []byte, first F, next func() (F, error), limit int) ([]byte, error) {
	for f := first; ; {
		if len(data)+len(f.GetData()) > limit {
			return nil, status.Errorf(codes.InvalidArgument, "more than the limit of %d bytes was sent", limit)
		}
		data = append(data, f.GetData()...)
		var err error
		if f, err = next(); errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// PutChunk answers once a majority of coordinators has the chunk, so that the
// client need not keep it through a change of leader.
func (a publisherAPI) PutChunk(stream pb.Publisher_PutChunkServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	u, done, err := a.upload(ctx, first.Upload)
	if err != nil {
		return err
	}
	defer done()
	ref, err := chunk.DecodeRef(first.GetChunk().GetRef())
	if err == nil && len(first.Chunk.Blocks) > 0 {
		_, err = block.Decode(first.Chunk.Blocks, ref.Size)
	}
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if err := a.receiveChunk(ref, first, stream); err != nil {
		return a.makeRoom(ctx, int64(ref.Size), storeStatus(err))
	}
	if err := a.addChunks(ctx, u.Id, ref); err != nil {
		return a.makeRoom(ctx, int64(ref.Size), err)
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

func (a publisherAPI) receiveChunk(ref chunk.Ref, first *pb.ChunkFrame, stream pb.Publisher_PutChunkServer) error {
	buf, giveBack := chunk.Borrow(int(ref.Size))
	defer giveBack()
	data, err := gather(buf[:0], first, stream.Recv, len(buf))
	if err != nil {
		return err
	}
	extras := store.Extras{Blocks: first.Chunk.Blocks, Plain: !first.Zstd}
	if !first.Zstd {
		return a.storeChunk(ref, data, extras)
	}
	extras.Packed = data
	return chunk.Unpack(data, func(raw []byte) error { return a.storeChunk(ref, raw, extras) })
}

// storeChunk checks all that ref claims about data, and keeps it.
func (c *coordinator) storeChunk(ref chunk.Ref, data []byte, extras store.Extras) error {
	c.Inventory.Expect(ref.ID)
	var identity errgroup.Group
	identity.Go(func() error {
		if sha256.Sum256(data) != ref.ID {
			return fmt.Errorf("chunk %s: %w", ref.ID.Short(), chunk.ErrCorrupt)
		}
		return nil
	})
	if c.holdsGood(ref) && (len(extras.Blocks) == 0 || c.Store.Blocks(ref.ID) != nil) {
		return identity.Wait()
	}
	w, err := c.Store.Create(ref)
	if err == nil {
		defer w.Close()
		_, err = w.Write(data)
	}
	if err := errors.Join(identity.Wait(), err); err != nil {
		return err
	}
	return w.Commit(extras)
}

func (c *coordinator) holdsGood(ref chunk.Ref) bool {
	h, err := c.Store.Acquire(ref.ID)
	if err != nil {
		return false
	}
	h.Release()
	info, _ := c.Store.Info(ref.ID)
	return info.Ref == ref
}

func storeStatus(err error) error {
	switch {
	case errors.Is(err, store.ErrNoRoom):
		return status.Errorf(codes.ResourceExhausted, "the leading coordinator has %v; add space, or free some with `spate rm --purge`", err)
	case errors.Is(err, chunk.ErrCorrupt):
		return status.Errorf(codes.DataLoss, "the bytes changed on their way: %v", err)
	}
	return err
}

// addChunks names stored chunks in an upload, which starts their spread, and
// waits until a majority of coordinators has them.
func (c *coordinator) addChunks(ctx context.Context, upload uint64, refs ...chunk.Ref) error {
	add := &pb.AddChunks{Upload: upload, Refs: chunk.EncodeRefs(refs...)}
	if _, err := c.propose(ctx, &pb.Command{Op: &pb.Command_AddChunks{AddChunks: add}}); err != nil {
		return err
	}
	for _, ref := range refs {
		copies := func(voters []cluster.MemberID) int { return c.fleet.CountHolders(voters, ref.ID) }
		if err := c.awaitMajority(ctx, copies); err != nil {
			return err
		}
	}
	return nil
}

// addBytes stores what the coordinator itself has made, such as a manifest, as
// chunks of an upload. It returns them, and the size of those that are new.
func (c *coordinator) addBytes(ctx context.Context, upload uint64, data []byte) (refs []chunk.Ref, fresh int64, err error) {
	for piece := range slices.Chunk(data, chunk.MaxSize) {
		ref := chunk.Sum(piece)
		if !c.Store.Has(ref.ID) {
			fresh += int64(ref.Size)
		}
		if err := c.addChunk(ctx, upload, ref, piece, nil); err != nil {
			return nil, 0, err
		}
		refs = append(refs, ref)
	}
	return refs, fresh, nil
}

func (c *coordinator) addChunk(ctx context.Context, upload uint64, ref chunk.Ref, data, blocks []byte) error {
	if err := c.storeChunk(ref, data, store.Extras{Blocks: blocks}); err != nil {
		return storeStatus(err)
	}
	return c.addChunks(ctx, upload, ref)
}

func (a publisherAPI) Commit(ctx context.Context, r *pb.CommitRequest) (*pb.Outcome, error) {
	u, done, err := a.upload(ctx, r.Upload)
	if err != nil {
		// Asked only now, since an earlier try may end the upload at any moment.
		if outcome := a.repeated(ctx); outcome != nil {
			return outcome, nil
		}
		return nil, err
	}
	defer done()
	event, err := a.whenCopied(ctx, cluster.ContentID(u.Id), cluster.Seq(u.SealedSeq), &pb.Command{Op: &pb.Command_Commit{Commit: r}})
	if err != nil {
		return nil, err
	}
	return a.outcome(ctx, event), nil
}

func (a publisherAPI) Abandon(ctx context.Context, r *pb.UploadRequest) (*emptypb.Empty, error) {
	u, done, err := a.upload(ctx, r.Upload)
	if err != nil {
		return nil, err
	}
	defer done()
	a.abandon(ctx, u.Id)
	return &emptypb.Empty{}, nil
}

// abandon may fail: an upload that nobody attends goes idle by itself.
func (c *coordinator) abandon(ctx context.Context, upload uint64) {
	_, _ = c.propose(ctx, &pb.Command{Op: &pb.Command_SetIdle{SetIdle: &pb.SetIdle{Upload: upload, Idle: true, Abandoned: true}}})
}
