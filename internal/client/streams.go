package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/proto/pb"
)

// frameSize leaves room for a frame's other fields below a power of two, the
// sizes in which gRPC pools its buffers.
const frameSize = 512<<10 - 64

var errEnded = newError(codes.Unavailable, "the coordinator ended the stream")

// Watch calls each with the cluster's events after since, or from now if since
// is nil, until ctx ends or each fails. It resumes after a change of leader.
func (c *Client) Watch(ctx context.Context, since *uint64, each func(*pb.WatchResponse) error) error {
	return c.call(ctx, func(ctx context.Context, t *try) error {
		stream, err := t.publisher().Watch(ctx, &pb.WatchRequest{Since: since})
		if err != nil {
			return err
		}
		err = receiveAll(t, stream, func(r *pb.WatchResponse) error {
			since = new(r.Seq)
			return each(r)
		})
		return cmp.Or(err, errEnded)
	})
}

// ImportIPSource adds an encoded iplib.Source to the cluster's IP library.
func (c *Client) ImportIPSource(ctx context.Context, name string, encoded []byte) (r *pb.ImportIPSourceResponse, err error) {
	err = c.call(ctx, func(ctx context.Context, t *try) error {
		stream, err := t.admin().ImportIPSource(ctx)
		if err != nil {
			return err
		}
		sendAll(stream, &pb.IPSourceFrame{Name: name}, encoded, func(data []byte) *pb.IPSourceFrame {
			return &pb.IPSourceFrame{Data: data}
		})
		r, err = stream.CloseAndRecv()
		return err
	})
	return r, err
}

// Backup writes an archive of the cluster to w. Two archives cannot be spliced,
// so it fails if the leader is lost after the first byte.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.call(ctx, func(ctx context.Context, t *try) error {
		stream, err := t.admin().Backup(ctx, &emptypb.Empty{})
		if err != nil {
			return err
		}
		begun := false
		err = receiveAll(t, stream, func(f *pb.BackupFrame) error {
			begun = begun || len(f.Data) > 0
			_, err := w.Write(f.Data)
			return err
		})
		if begun && transient(err) {
			return final{newError(codes.Unavailable, "the backup was cut off, and must be taken again: %v", plain(err))}
		}
		return err
	})
}

// receiveAll calls each with a stream's messages. An error of each is final.
func receiveAll[M any](t *try, stream grpc.ServerStreamingClient[M], each func(*M) error) error {
	for {
		m, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		t.progress()
		if err := each(m); err != nil {
			return final{err}
		}
	}
}

// sendAll sends head, then data in frames. It stops at a failure, whose cause
// only CloseAndRecv can tell.
func sendAll[F, R any](stream grpc.ClientStreamingClient[F, R], head *F, data []byte, frame func([]byte) *F) {
	if stream.Send(head) != nil {
		return
	}
	for piece := range slices.Chunk(data, frameSize) {
		if stream.Send(frame(piece)) != nil {
			return
		}
	}
}
