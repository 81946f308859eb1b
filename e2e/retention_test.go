//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"spate/e2e/harness"
)

func TestOldVersionsAreCollectedOnlyAfterTheHold(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	content := func(version uint64) []byte { return random(number(version), mib) }
	s.run("config", "set", "retain.versions", "2")
	s.putFile(content(1), "app", "--stage")
	for version := uint64(2); version <= 7; version++ {
		s.putFile(content(version), "app")
	}

	// Once a purge has been carried out, collection has looked at the rest too.
	s.putFile(random("purged", mib), "purged")
	s.run("rm", "purged", "--purge")
	s.awaitStored(7*mib, 7*mib, s.Daemons()...)
	s.serves(versioned(2, "app"), content(2))

	s.run("config", "set", "retain.hold", "0s")
	s.awaitStored(4*mib, 4*mib, s.Daemons()...)
	if got := s.versions("app"); !slices.Equal(got, []uint64{1, 5, 6, 7}) {
		t.Errorf("the versions kept are %v", got)
	}
	s.hides(versioned(4, "app"))
	for version := uint64(5); version <= 7; version++ {
		s.serves(versioned(version, "app"), content(version))
	}
	s.run("promote", "app")
	s.serves("app", content(1))
}

func TestCollectionSparesWhatIsInUse(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	s.run("config", "set", "retain.hold", "0s")
	s.run("config", "set", "retain.versions", "0")
	data := random("in use", 4*chunkSize)
	// collect returns when a collection that began after the call has ended.
	collect := func(s site) {
		s.t.Helper()
		bait := random(s.t.Name(), mib)
		s.putFile(bait, "bait/file")
		s.run("rm", "bait/file")
		s.eventually(func() error {
			for _, d := range s.Daemons() {
				if chunksOf(d)[digest(bait)] != nil {
					return fmt.Errorf("%s has not collected", d.Name)
				}
			}
			return nil
		})
	}

	s.step("a running upload that reuses a removed release", func(s site) {
		s.putFile(data, "games/old")
		put, rest := s.beginPut("games/new", data[:3*chunkSize])
		s.run("rm", "games/old")
		collect(s)
		s.feed(rest, data[3*chunkSize:])
		s.finish(put)
		s.serves("games/new", data)
	})

	s.step("a running download of a replaced version", func(s site) {
		finish := s.stalled(s.URL("games/new"), data)
		s.putFile(one, "games/new")
		collect(s)
		finish()
		s.awaitStored(0, kib, s.Daemons()...)
	})
}

func TestAbandonedUploadExpires(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	put, _ := s.beginPut("abandoned", random("abandoned", 2*chunkSize))
	s.awaitStored(chunkSize, 2*chunkSize, s.Daemons()...)
	put.Kill()
	s.run("config", "set", "retain.uploads", "0s")
	s.awaitStored(0, 0, s.Daemons()...)
}
