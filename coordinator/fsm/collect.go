package fsm

import (
	"slices"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// collectBatch keeps a Collect entry small.
const collectBatch = 128

// Chores is what time has made due in a catalog.
type Chores struct {
	Collect    []*pb.Collect
	Promotions []*pb.Release // whose scheduled time has come
	Next       time.Time     // when something else falls due; zero for never
}

// Due finds the chores at now.
func Due(s *catalog.State, now time.Time) Chores {
	r := newRetention(s, now)
	var c Chores
	var plain []string
	for release := range s.Releases("", "") {
		if release.Schedule != nil && r.reached(release.Schedule.At.AsTime()) {
			c.Promotions = append(c.Promotions, release)
		}
		switch expired, reclaimed := r.review(release); {
		case len(expired) > 0: // alone, since an expiry is an event
			c.Collect = append(c.Collect, &pb.Collect{Releases: []string{release.Name}})
		case len(reclaimed) > 0:
			plain = append(plain, release.Name)
		}
	}
	for batch := range slices.Chunk(plain, collectBatch) {
		c.Collect = append(c.Collect, &pb.Collect{Releases: batch})
	}
	var uploads []uint64
	for u := range s.Uploads() {
		if r.uploadDue(u) {
			uploads = append(uploads, u.Id)
		}
	}
	for batch := range slices.Chunk(uploads, collectBatch) {
		c.Collect = append(c.Collect, &pb.Collect{Uploads: batch})
	}
	c.Next = r.next
	return c
}

// retention applies the rules for keeping things at one moment.
type retention struct {
	state    *catalog.State
	settings catalog.Settings
	pinned   map[uint64]bool
	now      time.Time
	next     time.Time // the earliest time asked about that has not come
}

func newRetention(s *catalog.State, now time.Time) *retention {
	return &retention{state: s, settings: s.Settings(), pinned: pinned(s), now: now}
}

func (r *retention) reached(t time.Time) bool {
	if t.After(r.now) && (r.next.IsZero() || t.Before(r.next)) {
		r.next = t
	}
	return !t.After(r.now)
}

func (r *retention) uploadDue(u *pb.Upload) bool {
	return u.GetIdleAt() != nil && !r.pinned[u.Id] && (u.Done || r.reached(u.IdleAt.AsTime().Add(r.settings.UploadTTL)))
}

// review finds the versions of a release that have expired, and those that
// need no longer be kept.
func (r *retention) review(release *pb.Release) (expired, reclaimed []*pb.Version) {
	var retired []*pb.Version
	for v := range r.state.Versions(name.Path(release.Name)) {
		switch {
		case v.RemovedAt != nil:
			if v.Purged || r.reached(v.RemovedAt.AsTime().Add(r.settings.Hold)) {
				reclaimed = append(reclaimed, v)
			}
		case v.ExpiresAt != nil && r.reached(v.ExpiresAt.AsTime()):
			expired = append(expired, v)
		case v.RetiredAt != nil:
			retired = append(retired, v)
		}
	}
	slices.SortStableFunc(retired, func(a, b *pb.Version) int { return b.RetiredAt.AsTime().Compare(a.RetiredAt.AsTime()) })
	for _, v := range retired[min(r.settings.KeepVersions, len(retired)):] {
		if v.Number != release.Schedule.GetVersion() && r.reached(v.RetiredAt.AsTime().Add(r.settings.Hold)) {
			reclaimed = append(reclaimed, v)
		}
	}
	return expired, slices.DeleteFunc(reclaimed, func(v *pb.Version) bool { return r.pinned[v.Id] })
}

// collect decides afresh, since the catalog may have changed since Due ran.
func (t *txn) collect(c *pb.Collect) error {
	r := newRetention(t.State, t.now)
	for _, n := range c.Releases {
		release := t.Release(name.Path(n))
		if release == nil {
			continue
		}
		expired, reclaimed := r.review(release)
		t.reclaim(reclaimed...)
		if len(expired) > 0 && t.result.Event == nil {
			t.expire(release, expired[0])
		}
	}
	if c.Early {
		r.settings.UploadTTL = 0
	}
	for _, id := range c.Uploads {
		if u := t.Upload(cluster.ContentID(id)); r.uploadDue(u) {
			t.Delete(u)
		}
	}
	return nil
}

// reclaim deletes versions of one release.
func (t *txn) reclaim(versions ...*pb.Version) {
	t.bypass(versions...)
	for _, v := range versions {
		t.Delete(v)
	}
}
