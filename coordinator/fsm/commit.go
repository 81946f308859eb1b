package fsm

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/name"
	"spate/internal/units"
	"spate/proto/pb"
)

func (t *txn) commit(c *pb.CommitRequest) error {
	u, err := t.upload(c.Upload)
	if err != nil {
		return err
	}
	if u.Content == nil {
		return refuse("upload %d has no manifest yet", u.Id)
	}
	n := name.Path(u.Release)
	if err := t.checkRoom(n); err != nil {
		return err
	}
	release := t.Release(n)
	if release == nil {
		release = &pb.Release{Name: u.Release}
	}
	if u.Path != "" && release.Live != u.Parent && release.WithdrawnSeq < u.Id {
		return ErrReseal
	}
	v, private := t.newVersion(u, c), c.Privacy == pb.Privacy_PRIVACY_PRIVATE || t.wasPrivate(n)
	release = amend(t, release, func(r *pb.Release) {
		r.LastNumber = v.Number
		r.Private = private
	})
	// Privacy begins at once, but ends only at the launch: staging a public build
	// must not show the private ones.
	v.Opens = release.Private && c.Privacy == pb.Privacy_PRIVACY_PUBLIC
	if c.Privacy == pb.Privacy_PRIVACY_PRIVATE {
		t.keepClosed(n)
	}
	event := &pb.Event{Kind: pb.Event_STAGE, Subject: u.Release, Version: v.Number}
	if !c.Stage && (!c.MayShrink || release.WithdrawnSeq > u.Id) {
		event.Detail = Objection(t.State, u, u.Content)
	}
	t.Put(v)
	t.finish(u)
	if !c.Stage && event.Detail == "" {
		event.Kind = pb.Event_PUBLISH
		t.goLive(release, v, release.Live)
	}
	t.record(event)
	return nil
}

func (t *txn) newVersion(u *pb.Upload, c *pb.CommitRequest) *pb.Version {
	n := name.Path(u.Release)
	v := &pb.Version{
		Release: u.Release, Number: t.lastNumber(n) + 1, Id: u.Id, Content: u.Content,
		CreatedAt: t.stamp(), CreatedBy: t.cmd.Actor, ShownSeq: uint64(t.Seq()),
	}
	if c.Expire.AsDuration() > 0 {
		v.ExpiresAt = timestamppb.New(t.now.Add(c.Expire.AsDuration()))
	} else if u.Path != "" {
		v.ExpiresAt = proto.CloneOf(t.Live(n).GetExpiresAt())
	}
	return v
}

// lastNumber also counts the removed releases above and under release. Their
// versioned URLs may be cached, and must never come to mean other bytes.
func (t *txn) lastNumber(release name.Path) uint64 {
	last := t.Cluster().VersionFloor
	for at := range release.Lineage() {
		last = max(last, t.Release(at).GetLastNumber())
	}
	for r := range t.Releases(string(release)+"/", "") {
		last = max(last, r.LastNumber)
	}
	return last
}

// Objection says why an upload with this content would not go live by itself,
// or returns "".
func Objection(s *catalog.State, u *pb.Upload, content *pb.Content) string {
	n := name.Path(u.Release)
	if s.Release(n).GetWithdrawnSeq() > u.Id {
		return "the release was rolled back or removed while this version spread"
	}
	switch live := s.Live(n).GetContent(); {
	case !live.GetTree():
	case content.Files*2 < live.Files:
		return fmt.Sprintf("the tree would lose more than half of its files, from %d to %d", live.Files, content.Files)
	case content.Size*2 < live.Size:
		return fmt.Sprintf("the tree would lose more than half of its bytes, from %s to %s", units.Size(live.Size), units.Size(content.Size))
	}
	return ""
}

// goLive makes v the live version. A rollback from v will go to previous.
func (t *txn) goLive(release *pb.Release, v *pb.Version, previous uint64) {
	if release.Live == v.Number {
		return
	}
	if old := t.Live(name.Path(release.Name)); old != nil {
		amend(t, old, func(old *pb.Version) { old.RetiredAt = t.stamp() })
	}
	opens := v.Opens
	amend(t, v, func(v *pb.Version) {
		if v.LiveAt == nil {
			v.ShownSeq = uint64(t.Seq())
		}
		v.LiveAt, v.RetiredAt, v.Previous, v.Opens = t.stamp(), nil, previous, false
	})
	amend(t, release, func(r *pb.Release) {
		r.Live = v.Number
		if r.Private && opens {
			r.Private, r.OpenedSeq = false, uint64(t.Seq())
		}
		if r.Schedule.GetVersion() == v.Number {
			r.Schedule = nil
		}
	})
}
