package fsm

import (
	"fmt"
	"strings"

	"spate/internal/catalog"
	"spate/internal/name"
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
