package fsm

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// ErrReseal tells a put under a tree to merge into the tree's new live version.
var ErrReseal = status.Error(codes.Aborted, "the tree changed while this put ran")

// OpenUpload finds an upload that can still be added to.
func OpenUpload(s *catalog.State, id uint64) (*pb.Upload, error) {
	u := s.Upload(cluster.ContentID(id))
	if u == nil || u.Done {
		return nil, notFound("upload %d is over: it expired, was purged or has been committed; run the put again", id)
	}
	return u, nil
}

func (t *txn) upload(id uint64) (*pb.Upload, error) { return OpenUpload(t.State, id) }

func (t *txn) begin(u *pb.Upload) error {
	for earlier := range t.Uploads() {
		if earlier.Key == u.Key && !earlier.Done {
			t.result.Upload = earlier
			return nil
		}
	}
	t.result.Upload = amend(t, u, func(u *pb.Upload) {
		u.Id, u.BeganAt, u.Actor = uint64(t.Seq()), t.stamp(), t.cmd.Actor
		u.Bases = slices.DeleteFunc(u.Bases, t.baseIsGone)
	})
	return nil
}

func (t *txn) baseIsGone(b *pb.Base) bool {
	if b.Number == 0 {
		return t.Upload(cluster.ContentID(b.Id)) == nil
	}
	return t.Version(name.Path(b.Release), cluster.Version(b.Number)) == nil
}

// attend wakes an idle upload. It pinned nothing while it was idle, so some of
// its bases may have been collected.
func (t *txn) attend(id uint64) (*pb.Upload, error) {
	u, err := t.upload(id)
	if err != nil || u.IdleAt == nil {
		return u, err
	}
	return amend(t, u, func(u *pb.Upload) {
		u.IdleAt = nil
		u.Bases = slices.DeleteFunc(u.Bases, t.baseIsGone)
	}), nil
}

func (t *txn) addChunks(a *pb.AddChunks) error {
	refs, err := chunk.DecodeRefs(a.Refs)
	if err != nil {
		return invalid(err)
	}
	if _, err := t.attend(a.Upload); err != nil {
		return err
	}
	for _, ref := range refs {
		t.Put(&pb.UploadChunk{Upload: a.Upload, Ref: chunk.EncodeRefs(ref)})
	}
	return nil
}

func (t *txn) seal(s *pb.Seal) error {
	if _, err := chunk.DecodeRefs(s.Content.GetChunks()); err != nil {
		return invalid(err)
	}
	u, err := t.upload(s.Upload)
	if err != nil {
		return err
	}
	// The manifest was checked against chunks that the bases and the parent
	// held, and only they have kept those chunks from being collected since.
	if slices.ContainsFunc(u.Bases, t.baseIsGone) {
		return refuse("the upload was left idle, and a version that it reuses has been collected; run the put again")
	}
	parent := t.Version(name.Path(u.Release), cluster.Version(s.Parent))
	if s.Parent != 0 && parent == nil {
		return status.Error(codes.Unavailable, "the tree changed while this put was checked")
	}
	t.result.Upload = amend(t, u, func(u *pb.Upload) {
		u.Content, u.SealedSeq, u.Parent, u.IdleAt = s.Content, uint64(t.Seq()), s.Parent, nil
		if parent != nil {
			u.Bases = append(u.Bases, &pb.Base{Id: parent.Id, Release: parent.Release, Number: parent.Number})
		}
	})
	return nil
}

func (t *txn) setIdle(s *pb.SetIdle) error {
	if !s.Idle {
		_, err := t.attend(s.Upload)
		return err
	}
	u, err := t.upload(s.Upload)
	switch {
	case err != nil || u.IdleAt != nil:
	case s.Abandoned && !t.HasChunks(cluster.ContentID(u.Id)) && !pinned(t.State)[u.Id]:
		t.Delete(u)
	default:
		amend(t, u, func(u *pb.Upload) { u.IdleAt = t.stamp() })
	}
	return err
}

// pinned is the versions and uploads whose chunks a running upload may reuse.
func pinned(s *catalog.State) map[uint64]bool {
	ids := map[uint64]bool{}
	for u := range s.Uploads() {
		if u.IdleAt == nil {
			for _, b := range u.Bases {
				ids[b.Id] = true
			}
		}
	}
	return ids
}

// finish ends an upload. Its record stays while another upload builds on it.
func (t *txn) finish(u *pb.Upload) {
	if !pinned(t.State)[u.Id] {
		t.Delete(u)
		return
	}
	amend(t, u, func(u *pb.Upload) { u.Done, u.IdleAt, u.Content = true, t.stamp(), nil })
}
