package catalog

import (
	"time"

	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// Target is the version that a download path falls in.
type Target struct {
	Release *pb.Release
	Version *pb.Version
	Path    name.Path // within the release; it may or may not exist there
}

// Resolve finds the version that holds path: the given one, or with 0 the live
// one. Removed and expired versions are not found; staged and private ones are.
func (s *State) Resolve(path name.Path, number cluster.Version, now time.Time) (Target, bool) {
	for at := range path.Lineage() {
		release := s.Release(at)
		if release == nil {
			continue
		}
		n := number
		if n == 0 {
			n = cluster.Version(release.Live)
		}
		if v := s.Version(at, n); Visible(v, now) {
			rel, _ := path.Rel(at)
			return Target{Release: release, Version: v, Path: rel}, true
		}
	}
	return Target{}, false
}

// Public reports whether t may be served without a signed link.
func (t Target) Public() bool { return !t.Release.Private && t.Version.LiveAt != nil }

// KnownAt is the first Seq at which a server answers for t as this state does.
func (t Target) KnownAt() cluster.Seq {
	return cluster.Seq(max(t.Version.ShownSeq, t.Release.OpenedSeq))
}

// Visible reports whether v exists and is neither removed nor expired.
func Visible(v *pb.Version, now time.Time) bool {
	return v != nil && v.RemovedAt == nil && !Expired(v, now)
}

// Expired reports whether v has an expiry that has come.
func Expired(v *pb.Version, now time.Time) bool {
	return v.ExpiresAt != nil && !now.Before(v.ExpiresAt.AsTime())
}

// Staged reports whether v waits to go live for the first time.
func Staged(v *pb.Version) bool { return v.LiveAt == nil && v.RemovedAt == nil }

// Occupied reports whether a release has a version that is not removed. Only
// such releases are listed, and they do not nest.
func (s *State) Occupied(release name.Path) bool {
	for v := range s.Versions(release) {
		if v.RemovedAt == nil {
			return true
		}
	}
	return false
}
