//go:build linux

package recovery

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/cluster"
)

type cursor struct{ Epoch, Seq uint64 }

type listedToken struct{ ID string }

func (o operator) backup() string {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), "backup")
	o.run("backup", path)
	return path
}

// restore starts d afresh from a backup, and returns the tokens that it listed.
func (o operator) restore(d *harness.Daemon, backup string) []listedToken {
	o.t.Helper()
	o.wipe(d)
	restored := report[struct{ Tokens []listedToken }](o, "restore", backup, "--data", d.Dir)
	o.start(d)
	o.CLI.Token = o.adminTokenOf(d)
	return restored.Tokens
}

func TestBackupIsWholeWhilePutsAndPurgesRun(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	o.run("config", "set", "retain.versions", "0")
	o.run("config", "set", "retain.hold", "0s")
	content := func(version uint64) []byte { return random(fmt.Sprint("busy", version), 256*kib) }
	o.put("busy", content(1))
	o.put("a-large", random("large", 24*mib))

	// The reader stalls, so the backup is still running when the version that it
	// names has been replaced and collected.
	cmd, err := o.CLI.Command(t.Context(), "backup", "-")
	o.check(err)
	r, w, err := os.Pipe()
	o.check(err)
	defer r.Close()
	cmd.Stdout = w
	p, err := harness.Spawn(cmd)
	o.check(err)
	o.check(w.Close())
	archive := bytes.NewBuffer(make([]byte, 1))
	_, err = r.Read(archive.Bytes())
	o.check(err)
	for version := range uint64(8) {
		o.put("busy", content(version+2))
	}
	o.eventually(func() error {
		if kept := o.rows("versions busy"); len(kept) > 1 {
			return fmt.Errorf("%d versions are kept", len(kept))
		}
		return nil
	})
	time.Sleep(2 * time.Second) // Nothing shows a sweep that deletes nothing.
	_, err = archive.ReadFrom(r)
	o.check(err)
	o.check(p.Wait())

	o.restore(o.Coordinators()[0], o.file(archive.Bytes()))
	o.serves("busy", content(1))
	o.serves("a-large", random("large", 24*mib))
}

func TestRestoreStartsANewEpoch(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	coordinator, node := o.Coordinators()[0], o.Nodes()[0]
	saved, lost := random("saved", mib), random("lost", mib)
	o.put("game", saved)
	revived, revoked := o.parse(o.token(cluster.Publisher)), o.parse(o.token(cluster.Publisher))
	o.run("token", "revoke", string(revoked.ID))
	backup := o.backup()

	o.run("token", "revoke", string(revived.ID))
	numbers := []uint64{o.put("game", lost)}
	late := o.join(cluster.Node, harness.Spec{IDC: "late"})
	o.settle()

	for range 2 {
		before := report[cursor](o, "status")
		listed := o.restore(coordinator, backup)
		if !slices.Contains(listed, listedToken{string(revived.ID)}) || slices.Contains(listed, listedToken{string(revoked.ID)}) {
			t.Errorf("restore lists the tokens %v", listed)
		}
		o.settle()
		for _, d := range []*harness.Daemon{node, late} {
			o.eventually(func() error { return delivers(d, d.URL("game"), saved) })
		}
		if after := report[cursor](o, "status"); after.Epoch <= before.Epoch || after.Seq <= before.Seq {
			t.Errorf("the cursor went from %+v to %+v", before, after)
		}
		_, lines := o.watch(o.CLI, "--since", fmt.Sprint(before.Seq))
		o.nextLine(lines, `"kind":"restore"`)

		o.awaitSweep(node)
		o.check(holds(node, lost))

		number := o.put("game", random(fmt.Sprint(numbers), kib))
		if number <= slices.Max(numbers) {
			t.Errorf("version %d follows %v", number, numbers)
		}
		numbers = append(numbers, number)
	}
}

func TestServersOfTheLostHistoryAfterARestore(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	founder, node, data := o.Coordinators()[0], o.Nodes()[0], random("history", kib)
	o.put("file", data)
	backup := o.backup()
	o.wipe(node)
	o.start(node)
	stale := o.join(cluster.Coordinator, harness.Spec{})
	o.settle()
	replacement := node.In(o.status()).ID
	stale.Kill()

	o.restore(founder, backup)
	o.check(o.UntilStatus(t.Context(), func(s *harness.Status) error {
		if m := node.In(s); !m.Up || m.ID != replacement {
			return fmt.Errorf("the node whose disk was replaced after the backup is %+v", m)
		}
		return nil
	}))
	_ = stale.Start(t.Context()) // it may or may not get as far as being ready
	o.exits(stale, "restored or recovered")
	if members := o.status().Members; len(members) != 2 {
		t.Errorf("the members are %+v", members)
	}
	o.put("file", []byte("next"))
	o.serves("file", []byte("next"))
}

func TestRestoreRefusesWhatIsNotAWholeBackup(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	data := random("whole", mib)
	o.put("file", data)
	backup := o.backup()
	whole, err := os.ReadFile(backup)
	o.check(err)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1

	founder, target := o.Coordinators()[0], o.define(cluster.Coordinator, harness.Spec{})
	o.stop(founder)
	o.refuses("belongs to a coordinator already", "restore", backup, "--data", founder.Dir)
	o.refuses("not a backup", "restore", o.file(data), "--data", target.Dir)
	o.refuses("format 2", "restore", o.file(bytes.Replace(whole, []byte("format 1"), []byte("format 2"), 1)), "--data", target.Dir)
	o.refuses("cut short", "restore", o.file(whole[:len(whole)/2]), "--data", target.Dir)
	o.refuses("damaged", "restore", o.file(flipped), "--data", target.Dir)
	o.refuses("did not finish", target.Args()...)
	o.run("restore", backup, "--data", target.Dir)
	o.start(target)
	o.serves("file", data)

	empty := t.TempDir()
	o.refuses("not a coordinator's", "recover", "--data", empty)
	if left := o.snapshot(empty); len(left) > 0 {
		t.Errorf("recover left %d files in a directory that it refused", len(left))
	}
}

func TestRecoverCarriesOnFromOneSurvivor(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 1))
	leader, followers := o.roles()
	survivor, node := followers[0], o.Nodes()[0]
	kept, lost := random("kept", mib), random("lost", mib)
	o.put("game", kept)
	o.settle()
	o.refuses("another daemon is using it", "recover", "--data", survivor.Dir)
	survivor.Kill()
	lostNumber := o.put("game", lost)
	leader.Kill()
	followers[1].Kill()
	o.check(os.RemoveAll(filepath.Join(survivor.Dir, "chunks")))

	o.run("recover", "--data", survivor.Dir)
	o.start(survivor)
	o.CLI.Token = o.adminTokenOf(survivor)
	o.settle()
	o.check(holds(survivor, kept))
	o.eventually(func() error { return delivers(node, node.URL("game"), kept) })
	o.check(holds(node, lost))
	if number := o.put("game", lost); number <= lostNumber {
		t.Errorf("version %d follows the lost version %d", number, lostNumber)
	}

	// The old majority must not carry on beside the survivor.
	losers := []*harness.Daemon{leader, followers[1]}
	_ = harness.StartAll(t.Context(), losers...) // they may or may not get as far as being ready
	for _, old := range losers {
		o.exits(old, "removed from the cluster")
		o.wipe(old)
		old.Join = o.token(cluster.Coordinator)
		o.start(old)
	}
	o.settle()
	o.says("survives 1 more failure", "status")
	o.serves("game", lost)
}

// image copies a daemon's directory, as a snapshot of its disk would. rollBack
// restarts the daemon on that copy.
func (o operator) image(d *harness.Daemon) (rollBack func()) {
	o.t.Helper()
	o.stop(d)
	image := d.Dir + ".image"
	o.check(os.CopyFS(image, os.DirFS(d.Dir)))
	o.start(d)
	return func() {
		o.wipe(d)
		o.check(os.Rename(image, d.Dir))
		o.start(d)
	}
}

func TestCoordinatorRolledBackByADiskSnapshotTakesNoChanges(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	coordinator, node := o.Coordinators()[0], o.Nodes()[0]
	o.put("game", []byte("first"))
	rollBack := o.image(coordinator)
	lost := random("lost", kib)
	lostNumber := o.put("game", lost)

	rollBack()
	o.settle()
	o.refuses("spate recover", "put", o.file([]byte("fork")), "game")
	o.check(delivers(node, node.URL("game"), lost))

	o.stop(coordinator)
	o.run("recover", "--data", coordinator.Dir)
	o.start(coordinator)
	o.settle()
	if number := o.put("game", []byte("next")); number <= lostNumber {
		t.Errorf("version %d follows the lost version %d", number, lostNumber)
	}
	o.serves("game", []byte("next"))
}

func TestNodeThatMissedARollbackOfTheCoordinatorConverges(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	coordinator, node := o.Coordinators()[0], o.Nodes()[0]
	rollBack := o.image(coordinator)
	o.put("lost", []byte("lost"))
	o.stop(node)
	rollBack()
	for _, name := range []string{"first", "second"} {
		o.put(name, []byte(name))
	}

	o.start(node)
	o.eventually(func() error { return delivers(node, node.URL("first"), []byte("first")) })
	o.check(answers(node.URL("lost"), http.StatusNotFound))
}
