package fsm

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/name"
	"spate/internal/units"
	"spate/proto/pb"
)

// Place finds where a put to dest goes: a release, and a path within it when
// dest lies under a tree. Releases do not nest.
func Place(s *catalog.State, dest name.Path) (release, path name.Path, err error) {
	for above := range dest.Dir().Lineage() {
		if !s.Occupied(above) {
			continue
		}
		switch live := s.Live(above); {
		case live == nil:
			return "", "", refuse("%q is under the release %q, which has no live version to add to; promote one first", dest, above)
		case !live.Content.Tree:
			return "", "", refuse("%q is a file release, so nothing can go under it", above)
		}
		path, _ = dest.Rel(above)
		return above, path, nil
	}
	return dest, "", checkNothingUnder(s, dest)
}

func checkNothingUnder(s *catalog.State, dir name.Path) error {
	const shown = 10
	var names []string
	for r := range s.Releases(string(dir)+"/", "") {
		if !s.Occupied(name.Path(r.Name)) {
			continue
		}
		if len(names) == shown {
			names = append(names, "and more")
			break
		}
		names = append(names, fmt.Sprintf("%q", r.Name))
	}
	if len(names) > 0 {
		return refuse("%q holds separate releases (%s), and releases do not nest: remove them, or use another name", dir, strings.Join(names, ", "))
	}
	return nil
}

// checkRoom refuses to occupy a release that would nest with another.
func (t *txn) checkRoom(release name.Path) error {
	for above := range release.Dir().Lineage() {
		if t.Occupied(above) {
			return refuse("%q is now under the release %q, and releases do not nest", release, above)
		}
	}
	return checkNothingUnder(t.State, release)
}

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
	v := t.newVersion(u, c)
	release = amend(t, release, func(r *pb.Release) {
		r.LastNumber = v.Number
		r.Private = r.Private || c.Privacy == pb.Privacy_PRIVACY_PRIVATE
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

// keepClosed overrules the staged versions that would make a release public.
func (t *txn) keepClosed(release name.Path) {
	for _, v := range slices.Collect(t.Versions(release)) {
		if v.Opens {
			amend(t, v, func(v *pb.Version) { v.Opens = false })
		}
	}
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
