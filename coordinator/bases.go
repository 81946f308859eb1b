package coordinator

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"google.golang.org/grpc/status"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

// How far a put looks for bytes to reuse.
const (
	ownBases       = 6
	uploadBases    = 100
	neighbourBases = 3
	// neighboursSeen is how many names on either side are considered.
	neighboursSeen = 500
)

// chooseBases lists what a new upload may reuse, the most promising first.
func chooseBases(s *catalog.State, who caller, u *pb.Upload, named string) (bases []*pb.Base, err error) {
	release := name.Path(u.Release)
	var versions []*pb.Version
	if named != "" {
		base, err := who.path(named)
		if err == nil {
			_, err = fsm.FindRelease(s, base)
		}
		if err != nil {
			return nil, status.Errorf(status.Code(err), "--base: %s", status.Convert(err).Message())
		}
		versions = recentVersions(s, base, 1)
	}
	versions = append(versions, recentVersions(s, release, ownBases)...)
	if named == "" {
		versions = append(versions, neighbours(s, release, who.prefix())...)
	}
	for _, v := range versions {
		bases = append(bases, &pb.Base{Id: v.Id, Release: v.Release, Number: v.Number})
	}
	return append(bases, earlierTries(s, u)...), nil
}

// earlierTries lists the unfinished uploads to the same destination that have
// brought something. Each has only what those before it lacked.
func earlierTries(s *catalog.State, next *pb.Upload) (tries []*pb.Base) {
	for u := range s.Uploads() {
		if u.Release == next.Release && u.Path == next.Path && !u.Done && s.HasChunks(cluster.ContentID(u.Id)) {
			tries = append(tries, &pb.Base{Id: u.Id, Release: u.Release})
		}
	}
	return tries[max(len(tries)-uploadBases, 0):]
}

// recentVersions lists the live version and then the newest others.
func recentVersions(s *catalog.State, release name.Path, limit int) (versions []*pb.Version) {
	live := s.Live(release)
	if live != nil {
		versions = append(versions, live)
	}
	for v := range s.Versions(release) {
		if len(versions) == limit {
			break
		}
		if v != live && !v.Purged {
			versions = append(versions, v)
		}
	}
	return versions
}

// neighbours lists the newest versions of other releases in the same folder.
func neighbours(s *catalog.State, release, prefix name.Path) (versions []*pb.Version) {
	folder := ""
	if release.Dir() != "" {
		folder = string(release.Dir()) + "/"
	}
	for _, side := range []iter.Seq[*pb.Release]{s.ReleasesBefore(folder, string(release)), s.Releases(folder, string(release))} {
		seen := 0
		for r := range side {
			if n := name.Path(r.Name); n != release && n.Dir() == release.Dir() && n.Within(prefix) {
				versions = append(versions, recentVersions(s, n, 1)...)
			}
			if seen++; seen == neighboursSeen {
				break
			}
		}
	}
	slices.SortFunc(versions, func(a, b *pb.Version) int { return cmp.Compare(b.Id, a.Id) })
	return versions[:min(len(versions), neighbourBases)]
}

// triedChunks lists the chunks that the earlier tries among u's bases brought.
func triedChunks(s *catalog.State, u *pb.Upload) (refs []chunk.Ref) {
	for _, base := range u.Bases {
		if base.Number == 0 {
			refs = append(refs, s.UploadChunks(cluster.ContentID(base.Id))...)
		}
	}
	return refs
}

// baseChunks lists the chunks that a base lets a put point into.
func (c *coordinator) baseChunks(ctx context.Context, s *catalog.State, base *pb.Base) ([]chunk.Ref, error) {
	if base.Number == 0 {
		return s.UploadChunks(cluster.ContentID(base.Id)), nil
	}
	if refs, read := c.Inventory.Listed(cluster.ContentID(base.Id)); read {
		return refs, nil
	}
	m, err := c.baseManifest(ctx, s, base)
	if m == nil {
		return nil, err
	}
	return m.Chunks, nil
}

// baseManifest returns nil for a base that is not a kept version.
func (c *coordinator) baseManifest(ctx context.Context, s *catalog.State, base *pb.Base) (*manifest.Manifest, error) {
	v := baseVersion(s, base)
	if v == nil {
		return nil, nil
	}
	return c.Content.Manifest(ctx, v)
}

func baseVersion(s *catalog.State, base *pb.Base) *pb.Version {
	return s.Version(name.Path(base.Release), cluster.Version(base.Number))
}
