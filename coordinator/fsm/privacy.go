package fsm

import (
	"slices"

	"spate/internal/name"
	"spate/proto/pb"
)

// wasPrivate reports whether the last release to hold any of a name's paths was
// private: the one of that name, or a removed one above or under it. A file put
// under a private tree that has just been removed must not come out public.
// Numbers tell which came last, since lastNumber counts the same releases.
func (t *txn) wasPrivate(release name.Path) bool {
	if t.Occupied(release) {
		return t.Release(release).Private
	}
	var last *pb.Release
	for at := range release.Lineage() {
		if r := t.Release(at); r.GetLastNumber() > last.GetLastNumber() {
			last = r
		}
	}
	for r := range t.Releases(string(release)+"/", "") {
		if r.Private && r.LastNumber > last.GetLastNumber() {
			return true
		}
	}
	return last.GetPrivate() || t.Release(release).GetPrivate()
}

// keepClosed overrules the staged versions that would make a release public.
func (t *txn) keepClosed(release name.Path) {
	for _, v := range slices.Collect(t.Versions(release)) {
		if v.Opens {
			amend(t, v, func(v *pb.Version) { v.Opens = false })
		}
	}
}
