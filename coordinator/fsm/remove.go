package fsm

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/name"
	"spate/proto/pb"
)

func (t *txn) remove(r *pb.RemoveRequest) error {
	n := name.Path(r.Name)
	release, err := FindRelease(t.State, n)
	// An interrupted first put leaves bytes, but no release.
	if onlyUploads := r.Purge && r.Version == 0 && len(t.idleUploads(n)) > 0; err != nil && !onlyUploads {
		return err
	}
	doomed := slices.Collect(t.Versions(n))
	switch {
	case r.IfLive != 0 && r.IfLive != release.GetLive():
		return status.Errorf(codes.Aborted, "version %d of %q is no longer live", r.IfLive, n)
	case r.Version == 0 && !r.Purge && !t.Occupied(n):
		return notFound("%q has already been removed; `spate rollback` brings it back", n)
	case release == nil:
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
	event := &pb.Event{Kind: pb.Event_REMOVE, Subject: r.Name, Version: r.Version}
	if r.Purge {
		t.purge(n, r.Version == 0)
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

// expire removes v. When v is live, the versions before it go too, as with rm.
func (t *txn) expire(release *pb.Release, v *pb.Version) {
	for _, other := range slices.Collect(t.Versions(name.Path(release.Name))) {
		if other.Number == v.Number || release.Live == v.Number && other.LiveAt != nil && other.RemovedAt == nil {
			t.hide(other, false)
		}
	}
	t.record(&pb.Event{Kind: pb.Event_EXPIRE, Subject: release.Name, Version: v.Number})
}

// purge reclaims a release's purged versions now, but for those that a running
// upload builds on. With whole, its abandoned uploads go too.
func (t *txn) purge(release name.Path, whole bool) {
	inUse := pinned(t.State)
	t.reclaim(slices.DeleteFunc(slices.Collect(t.Versions(release)), func(v *pb.Version) bool { return !v.Purged || inUse[v.Id] })...)
	if whole {
		for _, u := range t.idleUploads(release) {
			t.finish(u)
		}
	}
}

func (t *txn) idleUploads(release name.Path) []*pb.Upload {
	return slices.DeleteFunc(slices.Collect(t.Uploads()), func(u *pb.Upload) bool { return name.Path(u.Release) != release || u.IdleAt == nil })
}
