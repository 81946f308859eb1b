package client

import (
	"context"
	"runtime"
	"time"

	"google.golang.org/grpc/codes"

	"spate/internal/chunk"
	"spate/internal/pack"
	"spate/proto/pb"
)

// maxCompressors keeps up with a gigabit link.
const maxCompressors = 3

// compressors bounds the chunks that are compressed at once. More than one for
// each core would only delay the earliest chunk.
type compressors chan struct{}

func newCompressors() compressors {
	return make(compressors, min(runtime.GOMAXPROCS(0), maxCompressors))
}

// inPlace overwrites raw with its zstd form, if it shrinks.
func (c compressors) inPlace(raw []byte) (data []byte, zstd bool) {
	c <- struct{}{}
	defer func() { <-c }()
	scratch := chunk.GetBuffer()
	defer chunk.PutBuffer(scratch)
	packed := chunk.Compress(scratch, raw)
	if packed == nil {
		return raw, false
	}
	return raw[:copy(raw, packed)], true
}

// shipment is a chunk on its way to the leader.
type shipment struct {
	upload *upload
	chunk  pack.Chunk
	data   []byte
	zstd   bool
	shown  int64 // how much of the chunk Progress.Sent includes
}

// send makes one try. Chunks take turns on the link, because one that has
// arrived can spread and several halves cannot; they overlap only in waiting
// for the acknowledgement.
func (s *shipment) send(ctx context.Context, t *try) error {
	u := s.upload
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	select {
	case u.link <- struct{}{}:
	case <-ctx.Done():
		return interrupted(ctx)
	}
	limit := u.client.timing.stall
	stalled := newError(codes.DeadlineExceeded, "the leader is up, but has not stored chunk %s in %v", s.chunk.Ref.ID.Short(), limit)
	watchdog := time.AfterFunc(limit, func() { cancel(stalled) })
	defer watchdog.Stop()

	stream, err := t.publisher().PutChunk(ctx)
	if err != nil {
		<-u.link
		return err
	}
	sent := 0
	sendAll(stream, s.head(), s.data, func(data []byte) *pb.ChunkFrame {
		watchdog.Reset(limit)
		s.advance(sent)
		sent += len(data)
		return &pb.ChunkFrame{Data: data}
	})
	_ = stream.CloseSend() // It never fails. The next chunk must not get ahead of it.
	<-u.link
	s.chunk.Underway()
	if _, err = stream.CloseAndRecv(); err != nil && ctx.Err() != nil {
		return interrupted(ctx)
	}
	return err
}

func (s *shipment) head() *pb.ChunkFrame {
	return &pb.ChunkFrame{
		Upload: s.upload.record.Id,
		Chunk:  &pb.ChunkBlocks{Ref: chunk.EncodeRefs(s.chunk.Ref), Blocks: s.chunk.Blocks},
		Zstd:   s.zstd,
	}
}

// advance shows that sent bytes of data have gone. Progress never goes back,
// not even for a retry.
func (s *shipment) advance(sent int) {
	if share := int64(s.chunk.Ref.Size) * int64(sent) / int64(len(s.data)); share > s.shown {
		s.upload.report(func(p *Progress) { p.Sent += share - s.shown })
		s.shown = share
	}
}
