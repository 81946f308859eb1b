package fsm

import (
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
