package client

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"

	"spate/internal/chunk"
	"spate/internal/pack"
	"spate/proto/pb"
)

// upload is one put, and the pack.Sink of its source.
type upload struct {
	client  *Client
	source  pack.Source
	options PutOptions

	record *pb.Upload // set by Begin
	attendance
	compress compressors
	link     chan struct{} // held by the chunk that is being sent

	mu        sync.Mutex
	stored    map[chunk.ID]bool // offered whole, sent, or on the way
	progress  Progress
	reused    int64 // as the packer counts it
	skipped   int64 // in chunks that turned out to be stored
	newBytes  int64
	sentBytes int64
}

func newUpload(ctx context.Context, c *Client, src pack.Source, o PutOptions) *upload {
	u := &upload{client: c, source: src, options: o, compress: newCompressors(), link: make(chan struct{}, 1)}
	u.progress.Total = src.Size()
	u.attended, u.lose = context.WithCancelCause(ctx)
	return u
}

// Index opens the upload, and collects the chunks that it may reuse.
func (u *upload) Index(ctx context.Context) (index *pack.Index, err error) {
	o := u.options
	request := &pb.BeginRequest{Name: string(o.Name), Base: string(o.Base), Size: u.source.Size(), DryRun: o.DryRun}
	err = u.client.call(ctx, func(ctx context.Context, t *try) error {
		stream, err := t.publisher().Begin(ctx, request)
		if err != nil {
			return err
		}
		index, u.stored = new(pack.Index), map[chunk.ID]bool{}
		return receiveAll(t, stream, func(r *pb.BeginResponse) error { return u.takeOffers(index, r) })
	})
	if err == nil && u.record == nil {
		err = newError(codes.Internal, "the coordinator opened no upload")
	}
	if err == nil && u.record.Path != "" && o.Expire > 0 {
		err = newError(codes.FailedPrecondition,
			"an expiry would remove the whole tree %q, and not only %q in it; put it outside the tree", u.record.Release, u.record.Path)
	}
	if err == nil && !o.DryRun {
		u.attend()
	}
	return index, err
}

func (u *upload) takeOffers(index *pack.Index, r *pb.BeginResponse) error {
	if r.Upload != nil {
		u.record = r.Upload
	}
	for _, offer := range r.Chunks {
		ref, err := chunk.DecodeRef(offer.Ref)
		if err != nil {
			return err
		}
		// To use more of a chunk than is listed, the put must show that it has it.
		u.stored[ref.ID] = index.Add(ref, offer.Blocks) || len(offer.Blocks) == 0
	}
	return nil
}

// Progress passes on the packer's counts.
func (u *upload) Progress(read, reused int64) {
	u.report(func(p *Progress) { p.Read, u.reused = read, reused })
}

// report runs change under the lock, and tells the caller of Put.
func (u *upload) report(change func(*Progress)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	change(&u.progress)
	u.progress.Reused = u.reused + u.skipped
	if u.options.OnProgress != nil {
		u.options.OnProgress(u.progress)
	}
}

// Store returns when a majority of coordinators hold c. Until then its bytes
// may be needed again, for the next leader.
func (u *upload) Store(ctx context.Context, c pack.Chunk) error {
	if !u.claim(c.Ref) {
		return nil
	}
	data, zstd := u.compress.inPlace(c.Data)
	s := &shipment{upload: u, chunk: c, data: data, zstd: zstd}
	if !u.options.DryRun {
		if err := u.client.call(ctx, s.send); err != nil {
			return err
		}
	}
	s.advance(len(data))
	u.mu.Lock()
	defer u.mu.Unlock()
	u.newBytes += int64(c.Ref.Size)
	u.sentBytes += int64(len(data))
	return nil
}

// claim reports whether a chunk still has to be sent, and only once.
func (u *upload) claim(ref chunk.Ref) (wanted bool) {
	u.report(func(*Progress) {
		if wanted = !u.stored[ref.ID]; !wanted {
			u.skipped += int64(ref.Size)
		}
		u.stored[ref.ID] = true
	})
	return wanted
}
