package client

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/pack"
	"spate/internal/wire"
	"spate/proto/pb"
)

// PutOptions says how to publish a source.
type PutOptions struct {
	Name    name.Path
	Base    name.Path // a release to reuse bytes from
	Stage   bool      // spread without going live
	Now     bool      // do not wait for the spread
	DryRun  bool      // only say what would change
	Privacy pb.Privacy
	SHA256  *manifest.Digest // what Manifest.Digest must be
	Expire  time.Duration

	// OnProgress is never called concurrently, nor after Put has returned. The
	// put waits for it.
	OnProgress func(Progress)
}

// Progress is how far a put has got, in bytes of the source.
type Progress struct {
	Total  int64 // -1 while unknown
	Read   int64
	Reused int64 // need not be sent
	Sent   int64 // before compression, so that Reused + Sent ends at Total
	Spread *pb.Spread
}

// Receipt is what a put did.
type Receipt struct {
	RequestID   string
	Size, Files int64
	SHA256      manifest.Digest // of what was put, not of a tree that it went into
	Tree        bool
	Reused      int64 // bytes that the cluster had, or that the source repeats
	NewBytes    int64 // the rest of Size
	SentBytes   int64 // NewBytes as they went on the wire, after zstd
	Elapsed     time.Duration
	Upload      *pb.Upload
	Seal        *pb.SealResponse
	Spread      *pb.Spread  // as last seen; nil if it never was
	Outcome     *pb.Outcome // nil for a dry run
}

// Put publishes src, carrying on through changes of leader. When the version
// was made but had to stay staged, it returns a receipt and a *StagedError.
func (c *Client) Put(ctx context.Context, src pack.Source, o PutOptions) (*Receipt, error) {
	began := time.Now()
	if err := src.Fits(o.Name); err != nil {
		return nil, err
	}
	ctx = withRequest(ctx)
	u := newUpload(ctx, c, src, o)
	defer u.lose(nil)
	r, err := u.publish(ctx)
	u.stopAttending()
	if err != nil || o.DryRun {
		u.abandon(ctx)
	}
	if err != nil && u.record != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w (request %s)", err, requestOf(ctx))
	}
	if err != nil {
		return nil, err
	}
	r.RequestID, r.Upload, r.Elapsed = requestOf(ctx), u.record, time.Since(began)
	r.Reused, r.NewBytes, r.SentBytes, r.Spread = r.Size-u.newBytes, u.newBytes, u.sentBytes, u.progress.Spread
	if e := r.Outcome.GetEvent(); !o.Stage && e.GetKind() == pb.Event_STAGE && e.GetDetail() != "" {
		return r, &StagedError{Release: name.Path(e.Subject), Version: e.Version, Reason: e.Detail}
	}
	return r, nil
}

func (u *upload) publish(ctx context.Context) (*Receipt, error) {
	m, err := pack.Pack(u.attended, u.source, u)
	if err != nil {
		return nil, err
	}
	r := &Receipt{Size: m.Size(), Files: int64(len(m.Files)), SHA256: m.Digest(), Tree: m.IsTree()}
	if want := u.options.SHA256; want != nil && *want != r.SHA256 {
		return nil, fmt.Errorf("the source has SHA-256 %s, not %s; nothing was published", r.SHA256, *want)
	}
	u.report(func(p *Progress) { p.Total = r.Size })
	encoded, err := m.Encode()
	if err != nil {
		return nil, err
	}
	if len(encoded) > manifest.MaxEncodedSize {
		return nil, fmt.Errorf("the list of files takes %d bytes; the limit is %d", len(encoded), manifest.MaxEncodedSize)
	}
	for conflicts := 0; ; conflicts++ {
		if r.Seal, err = u.seal(ctx, encoded); err != nil || u.options.DryRun {
			return r, err
		}
		if conflicts > 0 {
			u.attend() // Only now, or it could report the last seal as ready.
		}
		if r.Outcome, err = u.commit(ctx); status.Code(err) != codes.Aborted {
			return r, err
		}
		u.stopAttending()
		if wire.Sleep(ctx, wire.Backoff(min(conflicts, maxBackoffStep))) != nil {
			return nil, interrupted(ctx)
		}
	}
}

func (u *upload) seal(ctx context.Context, encoded []byte) (r *pb.SealResponse, err error) {
	err = u.client.call(ctx, func(ctx context.Context, t *try) error {
		stream, err := t.publisher().Seal(ctx)
		if err != nil {
			return err
		}
		head := &pb.ManifestFrame{Upload: u.record.Id, DryRun: u.options.DryRun}
		sendAll(stream, head, encoded, func(data []byte) *pb.ManifestFrame { return &pb.ManifestFrame{Data: data} })
		r, err = stream.CloseAndRecv()
		return err
	})
	return r, err
}

// commit makes the version, once it has spread far enough.
func (u *upload) commit(ctx context.Context) (*pb.Outcome, error) {
	o := u.options
	if !o.Now {
		if err := u.awaitReady(); err != nil {
			return nil, err
		}
	}
	request := &pb.CommitRequest{Upload: u.record.Id, Stage: o.Stage, Privacy: o.Privacy}
	if o.Expire > 0 {
		request.Expire = durationpb.New(o.Expire)
	}
	return u.client.Publisher.Commit(ctx, request)
}

// abandon is a courtesy: an upload that nobody attends to goes idle anyway.
func (u *upload) abandon(ctx context.Context) {
	if u.record == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), u.client.timing.goodbye)
	defer cancel()
	_, _ = u.client.Publisher.Abandon(ctx, &pb.UploadRequest{Upload: u.record.Id})
}
