package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

// Move within one tree is one new version. Between releases it is two changes,
// and the new name comes first, so that the chunks are never without a name.
func (a publisherAPI) Move(ctx context.Context, r *pb.MoveRequest) (*pb.Outcome, error) {
	who := callerOf(ctx)
	from, err := who.path(r.From)
	if err != nil {
		return nil, err
	}
	if r.To == "" {
		return a.untilSettled(ctx, func() (*pb.Event, error) { return a.unlink(ctx, from, nil) })
	}
	to, err := who.path(r.To)
	if err != nil {
		return nil, err
	}
	if to.Within(from) {
		return nil, status.Errorf(codes.InvalidArgument, "%q cannot move into itself", from)
	}
	linked, err := a.untilSettled(ctx, func() (*pb.Event, error) { return a.link(ctx, from, to, r.StandIn) })
	if err != nil || from.Within(name.Path(linked.Event.Subject)) {
		return linked, err
	}
	moved, err := a.read(ctx, to, linked.Event.Version)
	if err != nil {
		return nil, err
	}
	who.request += "-from" // a second change needs a key of its own
	ctx = context.WithValue(ctx, callerKey{}, who)
	_, err = a.untilSettled(ctx, func() (*pb.Event, error) { return a.unlink(ctx, from, new(moved.part.Digest())) })
	if err != nil && status.Code(err) != codes.NotFound {
		return nil, err
	}
	return linked, nil
}

// untilSettled makes the caller's change at most once, trying again whenever
// another change of the same release gets in between.
func (a publisherAPI) untilSettled(ctx context.Context, try func() (*pb.Event, error)) (*pb.Outcome, error) {
	event := a.Catalog.State().Outcome(callerOf(ctx).key())
	for event == nil {
		var err error
		if event, err = try(); err != nil && status.Code(err) != codes.Aborted {
			return nil, err
		}
	}
	if event.Kind == pb.Event_STAGE {
		return nil, status.Errorf(codes.FailedPrecondition, "version %d of %s stays staged: %s", event.Version, event.Subject, event.Detail)
	}
	return a.outcome(ctx, event), nil
}

// moving is a file or a directory of a version.
type moving struct {
	catalog.Target
	whole, part *manifest.Manifest
}

func (a publisherAPI) read(ctx context.Context, path name.Path, number uint64) (moving, error) {
	found, err := a.locate(ctx, path, number)
	if err == nil {
		err = callerOf(ctx).may(name.Path(found.Release.Name))
	}
	if err != nil {
		return moving{}, err
	}
	m, err := a.Content.Manifest(ctx, found.Version)
	if err != nil {
		return moving{}, err
	}
	return moving{found.Target, m, m.Sub(found.Path)}, nil
}

// isAll reports whether nothing of the release would be left without it.
func (m moving) isAll() bool { return len(m.part.Files) == len(m.whole.Files) }

// checkRemovable keeps a private tree from ending with its last file, because
// the next file put under its name would be a public release.
func (m moving) checkRemovable() error {
	if m.Path != "" && m.isAll() && m.Release.Private {
		return status.Errorf(codes.FailedPrecondition, "the private tree %q would be left empty; remove it with `spate rm`", m.Release.Name)
	}
	return nil
}

// unlink deletes what is live at path. With only, it finds nothing there unless
// that is the content's digest.
func (a publisherAPI) unlink(ctx context.Context, path name.Path, only *manifest.Digest) (*pb.Event, error) {
	doomed, err := a.read(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	if only != nil && *only != doomed.part.Digest() {
		return nil, status.Errorf(codes.NotFound, "%q has been replaced", path)
	}
	if err := doomed.checkRemovable(); err != nil {
		return nil, err
	}
	if doomed.isAll() {
		remove := &pb.RemoveRequest{Name: doomed.Release.Name, IfLive: doomed.Version.Number}
		return a.proposeOnce(ctx, &pb.Command{Op: &pb.Command_Remove{Remove: remove}})
	}
	return a.derive(ctx, doomed, path, new(pb.CommitRequest), func(*sealing) (*manifest.Manifest, error) {
		return doomed.whole.Without(doomed.Path), nil
	})
}

// link publishes what is live at from as to. Within a tree it also drops from.
func (a publisherAPI) link(ctx context.Context, from, to name.Path, standIn bool) (*pb.Event, error) {
	source, err := a.read(ctx, from, 0)
	if err != nil {
		return nil, err
	}
	switch there, err := a.locate(ctx, to, 0); {
	case status.Code(err) == codes.NotFound:
	case err != nil:
		return nil, err
	case there.file == nil || source.part.IsTree():
		return nil, status.Errorf(codes.FailedPrecondition, "%q exists, and only a file can replace a file", to)
	}
	commit := new(pb.CommitRequest)
	return a.derive(ctx, source, to, commit, func(s *sealing) (*manifest.Manifest, error) {
		if s.upload.Release == source.Release.Name {
			m, err := s.merge(ctx, source.part, false)
			if err != nil {
				return nil, err
			}
			return m.Without(source.Path), nil
		}
		release := name.Path(s.upload.Release)
		switch dest := s.state.Release(release); {
		case !source.Release.Private || dest.GetPrivate() || standIn && dest != nil:
		case s.state.Occupied(release):
			return nil, status.Errorf(codes.FailedPrecondition, "%q is private, and the release %q is public", from, release)
		default:
			commit.Privacy = pb.Privacy_PRIVACY_PRIVATE
		}
		if at := source.Version.ExpiresAt; at != nil && s.upload.Path == "" {
			commit.Expire = durationpb.New(max(time.Until(at.AsTime()), 1))
		}
		if err := source.checkRemovable(); err != nil {
			return nil, err
		}
		return s.merge(ctx, source.part, false)
	})
}

// derive is a put to dest that sends nothing: build makes the whole version out
// of source and of dest's live version. It fails with ABORTED if source's
// version is no longer live.
func (a publisherAPI) derive(
	ctx context.Context, source moving, dest name.Path, commit *pb.CommitRequest, build func(*sealing) (*manifest.Manifest, error),
) (_ *pb.Event, err error) {
	u, err := a.begin(ctx, &pb.BeginRequest{Name: string(dest), Base: source.Release.Name})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.abandon(ctx, u.Id)
		}
	}()
	_, done, err := a.upload(ctx, u.Id)
	if err != nil {
		return nil, err
	}
	defer done()
	s := &sealing{coordinator: a.coordinator, state: a.Catalog.State(), upload: u, response: new(pb.SealResponse)}
	s.live = s.state.Live(name.Path(u.Release))
	defer a.Inventory.Pin(cluster.ContentID(s.live.GetId()))()
	if s.state.Live(name.Path(source.Release.Name)).GetId() != source.Version.Id {
		return nil, fsm.ErrReseal
	}
	// Only a base keeps the source's chunks. An upload that an earlier leader
	// began for this request may have other ones.
	if u.Release != source.Release.Name && !slices.ContainsFunc(u.Bases, func(b *pb.Base) bool { return b.Id == source.Version.Id }) {
		return nil, status.Errorf(codes.FailedPrecondition, "%q changed while it was being moved; try again", source.Release.Name)
	}
	m, err := build(s)
	if err != nil {
		return nil, err
	}
	if err := s.record(ctx, m); err != nil {
		return nil, err
	}
	if u, err = fsm.OpenUpload(a.Catalog.State(), u.Id); err != nil {
		return nil, err
	}
	commit.Upload, commit.MayShrink = u.Id, true
	return a.whenCopied(ctx, cluster.ContentID(u.Id), cluster.Seq(u.SealedSeq), &pb.Command{Op: &pb.Command_Commit{Commit: commit}})
}
