//go:build linux

package fault

import (
	"fmt"
	"net/http"

	"spate/e2e/harness"
)

// converge checks that the cluster has repaired itself, with no help: no bad
// file is left, and every node serves every kept version.
func (s *suite) converge() {
	s.spate("config", "set", "retain.hold", "24h") // so that what is kept stays
	for _, d := range s.Daemons() {
		s.eventually(func() error { return holds(d, chunksOf(d)) })
	}
	s.settle()
	for _, release := range releaseNames {
		s.read(release)
	}
	s.serveAll(s.keptVersions(), s.Nodes())
}

// survive checks that any two coordinators are enough to serve everything.
func (s *suite) survive() {
	kept, lost := s.keptVersions(), s.leader()
	kill(append(s.Nodes(), lost)...)
	survivors := without(s.Coordinators(), lost)
	for _, d := range survivors {
		s.awaitServingItself(d, releases[releaseNames[0]][0])
	}
	s.serveAll(kept, survivors)
	s.figures.add("kept versions read from each node and from two coordinators", int64(len(kept)))
}

// awaitServingItself waits until a coordinator has noticed that no node is left.
func (w *world) awaitServingItself(d *harness.Daemon, path string) {
	w.t.Helper()
	w.eventually(func() error {
		a, err := w.get(w.ctx, d.URL(path))
		if a.status == http.StatusFound {
			return fmt.Errorf("%s still redirects to %s", d.Name, a.location)
		}
		return err
	})
}

type keptVersion struct {
	versionKey
	live bool
}

func (s *suite) keptVersions() (kept []keptVersion) {
	for _, release := range releaseNames {
		list, err := s.versions(s.ctx, release)
		s.check(err)
		for _, v := range list {
			if v.State != "staged" { // by a put or a promotion that failed
				kept = append(kept, keptVersion{versionKey{release, v.Version}, v.State == "live"})
			}
		}
	}
	return kept
}

func (s *suite) serveAll(kept []keptVersion, daemons []*harness.Daemon) {
	for _, v := range kept {
		for _, path := range releases[v.release] {
			urls := []string{versioned(v.number, path)}
			if v.live {
				urls = append(urls, path)
			}
			for _, d := range daemons {
				for _, url := range urls {
					a, err := s.get(s.ctx, d.URL(url))
					s.check(err)
					if err := s.ledger.served(path, v.number, a.body); err != nil {
						s.t.Fatalf("%s answered %s with %d: %v", d.Name, url, a.status, err)
					}
				}
			}
		}
	}
}
