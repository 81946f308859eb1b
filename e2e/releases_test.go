//go:build linux

package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"spate/e2e/harness"
)

var one, two, three = []byte("one"), []byte("two"), []byte("three")

func TestStagePromoteAndRollBack(t *testing.T) {
	s := shared(t)
	const name = "staging/app"
	s.putFile(one, name)
	s.putFile(two, name, "--stage")
	s.putFile(three, name, "--stage")
	s.run("status", name, "--wait")
	s.serves(name, one)
	s.hides(versioned(2, name), versioned(3, name))

	s.refuses("several|more than one|which", "promote", name)
	s.refuses("never|not been live|staged", "rollback", name, "2")
	s.run("promote", name, "2")
	s.serves(name, two)
	s.serves(versioned(1, name), one)
	s.hides(versioned(3, name))

	s.run("promote", name)
	s.serves(name, three)
	s.run("rollback", name)
	s.serves(name, two)
	s.run("rollback", name, "1")
	s.serves(name, one)
	s.serves(versioned(3, name), three)
	if got := s.versions(name); !slices.Equal(got, []uint64{1, 2, 3}) {
		t.Errorf("the versions are %v", got)
	}
}

func TestRemovalHidesAndRollbackUndoesIt(t *testing.T) {
	s := shared(t)
	const name = "removal/app"
	s.putFile(one, name)
	s.putFile(two, name)

	s.run("rm", name, "--version", "1")
	s.hides(versioned(1, name))
	s.serves(name, two)

	s.run("rm", name)
	s.hides(name, versioned(2, name), "-/manifest/"+name, "-/metalink/"+name)
	if listed := s.run("ls", "removal"); strings.Contains(listed, name) {
		t.Errorf("ls still lists it:\n%s", listed)
	}
	s.run("rollback", name)
	s.serves(name, two)

	s.run("rm", name)
	s.putFile(three, name)
	s.serves(versioned(3, name), three)
	s.hides(versioned(1, name), versioned(2, name))

	s.run("rm", name, "--purge")
	s.refuses(name, "rollback", name)
	if r := s.putFile(one, name); r.Version != 4 {
		t.Errorf("after a purge the next version is %d, want 4", r.Version)
	}
}

func TestExpiryHidesAndRollbackUndoesIt(t *testing.T) {
	s := shared(t)
	s.putFile(one, "expiry/later", "--expire", "72h")
	s.putFile(two, "expiry/soon", "--expire", "1s")
	s.eventually(func() error { return s.hidden("expiry/soon") })
	s.hides("-/v/1/expiry/soon")
	s.serves("expiry/later", one)

	s.run("rollback", "expiry/soon")
	s.serves("expiry/soon", two)
}

func TestPutStaysStagedIfTheReleaseWasWithdrawnMeanwhile(t *testing.T) {
	s := shared(t)
	for _, command := range []string{"rollback", "rm"} {
		name := "withdrawn/" + command
		s.putFile(one, name)
		s.putFile(two, name)
		put, rest := s.beginPut(name, three)
		s.eventually(func() error {
			if !slices.Contains(s.release(name).Spreads, spread{Version: 0}) {
				return errors.New("the upload has not begun")
			}
			return nil
		})
		s.run(command, name)
		s.feed(rest, nil)

		r, err := put.Result()
		if err == nil {
			t.Fatalf("the put overrode a %s", command)
		}
		s.mentions(r.Stderr, "staged")
		s.hides(versioned(3, name))
		s.run("promote", name)
		s.serves(name, three)
	}
}

func TestScheduledPromotionSurvivesARestart(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	s.putFile(one, "app")
	s.putFile(two, "app", "--stage")
	at := time.Now().Add(4 * time.Second).Truncate(time.Second)
	s.run("promote", "app", "--at", at.Format(time.RFC3339))
	s.check(s.Coordinators()[0].Restart(t.Context()))

	s.eventually(func() error { return gives(s.URL("app"), two) })
	if early := time.Until(at); early > 0 {
		t.Errorf("it went live %v early", early)
	}
}

func TestPromoteRefusesAVersionThatAnIDCLacks(t *testing.T) {
	s := own(t, harness.Grid(1, 2, 1))
	data := random("lacking", mib)
	absent := s.IDC("idc2")[0]
	s.check(absent.Stop())
	s.putFile(data, "app", "--stage")

	s.refuses("idc2", "promote", "app")
	s.run("promote", "app", "--now")
	s.serves("app", data)

	s.check(absent.Start(t.Context()))
	s.run("status", "app", "--wait")
	s.awaitStored(len(data), len(data), absent)
	s.serves("app", data)
}
