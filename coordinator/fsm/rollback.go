package fsm

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

func (t *txn) rollback(r *pb.RollbackRequest) error {
	n := name.Path(r.Name)
	release, err := FindRelease(t.State, n)
	if err != nil {
		return err
	}
	v, err := t.rollbackTarget(n, r.Version)
	if err != nil {
		return err
	}
	if err := t.checkRoom(n); err != nil {
		return err
	}
	if release.Live == 0 && v.RemovedAt != nil {
		// The whole removal is undone, but no expiry other than that of v.
		for _, other := range slices.Collect(t.Versions(n)) {
			expired := catalog.Expired(other, t.now) && !proto.Equal(other.ExpiresAt, v.ExpiresAt)
			if !other.Purged && !expired && proto.Equal(other.RemovedAt, v.RemovedAt) {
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
		if catalog.Expired(v, t.now) {
			v.ExpiresAt = nil
		}
	})
}

func (t *txn) rollbackTarget(n name.Path, number uint64) (*pb.Version, error) {
	if number == 0 {
		if v := t.before(n); v != nil {
			return v, nil
		}
		return nil, refuse("%q has no earlier version to go back to; `spate versions` lists those that are kept", n)
	}
	v, err := findVersion(t.State, n, number)
	switch {
	case err != nil || v.LiveAt != nil:
		return v, err
	case catalog.Staged(v):
		return nil, refuse("version %d of %q has never been live; use `spate promote`", number, n)
	}
	return nil, refuse("version %d of %q has never been live, and has been removed; put it again, which reuses its bytes", number, n)
}

// before finds the version that was served before the release came to be as it
// is, or nil.
func (t *txn) before(n name.Path) (found *pb.Version) {
	live := t.Live(n)
	switch {
	case live == nil:
		for v := range t.Versions(n) {
			if v.LiveAt != nil && !v.Purged && (found == nil || v.LiveAt.AsTime().After(found.LiveAt.AsTime())) {
				found = v
			}
		}
		return found
	case catalog.Expired(live, t.now):
		return live // collection has not come to it yet
	}
	for found = live; found != nil; {
		if found = t.Version(n, cluster.Version(found.Previous)); catalog.Visible(found, t.now) {
			break
		}
	}
	return found
}

// bypass takes versions of one release out of the way back, which is the chain
// of Previous. The chain never has a gap or a loop.
func (t *txn) bypass(versions ...*pb.Version) {
	if len(versions) == 0 {
		return
	}
	bypassed := make(map[uint64]*pb.Version, len(versions))
	for _, v := range versions {
		bypassed[v.Number] = v
	}
	for _, v := range slices.Collect(t.Versions(name.Path(versions[0].Release))) {
		if bypassed[v.Number] == nil && bypassed[v.Previous] != nil {
			amend(t, v, func(v *pb.Version) {
				for bypassed[v.Previous] != nil {
					v.Previous = bypassed[v.Previous].Previous
				}
			})
		}
	}
}
