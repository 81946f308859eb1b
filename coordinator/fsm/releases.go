package fsm

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// FindRelease finds a release that still has a version, even a removed one.
func FindRelease(s *catalog.State, n name.Path) (*pb.Release, error) {
	for v := range s.Versions(n) {
		if !v.Purged {
			return s.Release(n), nil
		}
	}
	for above := range n.Dir().Lineage() {
		if s.Occupied(above) {
			return nil, notFound("%q is not a release: it is under the release %q, which changes only as a whole", n, above)
		}
	}
	if err := NotAFolder(s, n); err != nil {
		return nil, err
	}
	return nil, notFound("there is no release named %q; `spate ls` lists them", n)
}

// NotAFolder explains a name that is missing because it only has releases under it.
func NotAFolder(s *catalog.State, n name.Path) error {
	if checkNothingUnder(s, n) == nil {
		return nil
	}
	return notFound("%q is not a release, but a folder of separate ones: name one of those that `spate ls` lists", n)
}

func findVersion(s *catalog.State, n name.Path, number uint64) (*pb.Version, error) {
	v := s.Version(n, cluster.Version(number))
	if v == nil || v.Purged {
		return nil, notFound("%q has no version %d; `spate versions` lists those that are kept", n, number)
	}
	return v, nil
}

// Promotable finds the version that a promotion means: the given one, or with
// 0 the only staged one.
func Promotable(s *catalog.State, n name.Path, number uint64, now time.Time) (*pb.Version, error) {
	if _, err := FindRelease(s, n); err != nil {
		return nil, err
	}
	if number == 0 {
		var staged []uint64
		for v := range s.Versions(n) {
			if catalog.Staged(v) {
				staged = append(staged, v.Number)
			}
		}
		if len(staged) == 0 {
			return nil, refuse("%q has no staged version; `spate put --stage` makes one", n)
		}
		if len(staged) > 1 {
			slices.Reverse(staged)
			return nil, refuse("%q has several staged versions %v; say which one to promote", n, staged)
		}
		number = staged[0]
	}
	v, err := findVersion(s, n, number)
	if err == nil && !catalog.Visible(v, now) {
		return nil, refuse("version %d of %q has been removed, or expires before it would go live", number, n)
	}
	return v, err
}

func (t *txn) promote(p *pb.PromoteRequest) error {
	n, at := name.Path(p.Name), t.now
	if p.At.AsTime().After(at) {
		at = p.At.AsTime()
	}
	v, err := Promotable(t.State, n, p.Version, at)
	if err != nil {
		return err
	}
	release := t.Release(n)
	if p.Scheduled && (release.Schedule.GetVersion() != v.Number || release.Schedule.At.AsTime().After(t.now)) {
		return nil
	}
	event := &pb.Event{Kind: pb.Event_PROMOTE, Subject: p.Name, Version: v.Number}
	if at.After(t.now) {
		amend(t, release, func(r *pb.Release) {
			r.Schedule = &pb.Schedule{Version: v.Number, At: p.At, Now: p.Now, Actor: t.cmd.Actor}
		})
		event.Kind, event.Detail = pb.Event_SCHEDULE, at.UTC().Format(time.RFC3339)
	} else {
		if release.Schedule.GetVersion() == v.Number {
			release = amend(t, release, func(r *pb.Release) { r.Schedule = nil })
		}
		t.goLive(release, v, release.Live)
	}
	t.record(event)
	return nil
}

func (t *txn) rollback(r *pb.RollbackRequest) error {
	n := name.Path(r.Name)
	release, err := FindRelease(t.State, n)
	if err != nil {
		return err
	}
	v, err := t.rollbackTarget(release, r.Version)
	if err != nil {
		return err
	}
	if err := t.checkRoom(n); err != nil {
		return err
	}
	if release.Live == 0 && v.RemovedAt != nil {
		// The whole removal is undone, not only that of v.
		for _, other := range slices.Collect(t.Versions(n)) {
			if !other.Purged && proto.Equal(other.RemovedAt, v.RemovedAt) {
				t.reveal(other)
			}
		}
	}
	v = t.reveal(v)
	release = amend(t, release, func(r *pb.Release) { r.WithdrawnSeq = uint64(t.Seq()) })
	t.goLive(release, v, v.Previous)
	t.record(&pb.Event{Kind: pb.Event_ROLLBACK, Subject: r.Name, Version: v.Number})
	return nil
}

// reveal undoes a version's removal or expiry.
func (t *txn) reveal(v *pb.Version) *pb.Version {
	if catalog.Visible(v, t.now) {
		return v
	}
	return amend(t, v, func(v *pb.Version) {
		v.RemovedAt, v.ShownSeq = nil, uint64(t.Seq())
		if !catalog.Visible(v, t.now) {
			v.ExpiresAt = nil
		}
	})
}

func (t *txn) rollbackTarget(release *pb.Release, number uint64) (*pb.Version, error) {
	n := name.Path(release.Name)
	if number != 0 {
		v, err := findVersion(t.State, n, number)
		if err == nil && v.LiveAt == nil {
			return nil, refuse("version %d of %q has never been live; use `spate promote`", number, n)
		}
		return v, err
	}
	live := t.Live(n)
	if live != nil && !catalog.Visible(live, t.now) {
		return live, nil // it has only just expired
	}
	if previous := t.Version(n, cluster.Version(live.GetPrevious())); catalog.Visible(previous, t.now) {
		return previous, nil
	}
	var latest *pb.Version
	for v := range t.Versions(n) {
		if v.LiveAt == nil || v.Purged || live != nil && (v.Number >= live.Number || !catalog.Visible(v, t.now)) {
			continue
		}
		if latest == nil || v.LiveAt.AsTime().After(latest.LiveAt.AsTime()) {
			latest = v
		}
	}
	if latest == nil {
		return nil, refuse("%q has no earlier version to go back to; `spate versions` lists those that are kept", n)
	}
	return latest, nil
}

func (t *txn) remove(r *pb.RemoveRequest) error {
	n := name.Path(r.Name)
	release, err := FindRelease(t.State, n)
	if err != nil {
		return err
	}
	doomed := slices.Collect(t.Versions(n))
	switch {
	case r.IfLive != 0 && r.IfLive != release.Live:
		return status.Errorf(codes.Aborted, "version %d of %q is no longer live", r.IfLive, n)
	case r.Version == 0 && !r.Purge && !t.Occupied(n):
		return notFound("%q has already been removed; `spate rollback` brings it back", n)
	case r.Version == 0:
		amend(t, release, func(r *pb.Release) { r.WithdrawnSeq = uint64(t.Seq()) })
	case r.Version == release.Live:
		return refuse("version %d of %q is live: roll back first, or remove the whole release", r.Version, n)
	default:
		v, err := findVersion(t.State, n, r.Version)
		if err != nil {
			return err
		}
		doomed = []*pb.Version{v}
	}
	for _, v := range doomed {
		t.hide(v, r.Purge)
	}
	if r.Purge {
		t.purge(n, r.Version == 0)
	}
	event := &pb.Event{Kind: pb.Event_REMOVE, Subject: r.Name, Version: r.Version}
	if r.Purge {
		event.Detail = "purged"
	}
	t.record(event)
	return nil
}

// hide takes v out of service, and out of its release's plans.
func (t *txn) hide(v *pb.Version, purge bool) {
	release := t.Release(name.Path(v.Release))
	amend(t, v, func(v *pb.Version) {
		v.Purged = v.Purged || purge
		if v.RemovedAt == nil {
			v.RemovedAt = t.stamp()
		}
		if release.Live == v.Number {
			v.RetiredAt = t.stamp()
		}
	})
	if release.Live == v.Number {
		release = amend(t, release, func(r *pb.Release) { r.Live = 0 })
	}
	if release.Schedule.GetVersion() == v.Number {
		amend(t, release, func(r *pb.Release) { r.Schedule = nil })
	}
}
