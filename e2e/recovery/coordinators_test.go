//go:build linux

package recovery

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
	"spate/internal/cluster"
	"spate/proto/pb"
)

func TestCoordinatorThatWasDownOrWipedCopiesWhatItLacks(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	_, followers := o.roles()
	absent, wiped := followers[0], followers[1]
	o.says("survives 1 more failure", "status")

	absent.Kill()
	o.says("changes stop if one fails", "status")
	data := random("missed", mib)
	o.put("missed", data)
	o.start(absent)
	o.eventually(func() error { return holds(absent, data) })
	o.settle()

	was := wiped.In(o.status()).ID
	wiped.Kill()
	o.check(os.Remove(filepath.Join(wiped.Dir, "raft.db")))
	o.refuses("has lost its raft.db", wiped.Args()...)
	o.wipe(wiped)
	o.start(wiped)
	o.settle()
	o.check(holds(wiped, data))
	o.check(o.UntilStatus(t.Context(), func(s *harness.Status) error {
		if len(s.Members) != 3 || s.SpareCoordinators != 1 || wiped.In(s).ID == was {
			return fmt.Errorf("the wiped coordinator has not replaced its old self: %+v", s)
		}
		return nil
	}))
}

func TestCoordinatorsLeavingOneByOneLoseNothing(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	leader, followers := o.roles()
	heir, other := followers[0], followers[1]
	heir.Kill()
	data := random("inherited", mib)
	o.put("inherited", data)

	// The only one that is to stay has nothing yet, so nobody may leave.
	removal, err := o.CLI.Start(t.Context(), "member", "rm", other.Name)
	o.check(err)
	o.says("being removed, once a majority", "member", "ls")
	o.run("config", "set", "retain.versions", "4")
	if !other.In(o.status()).Voter {
		t.Fatal("a coordinator left while only one of the other two held everything")
	}
	o.start(heir)
	_, err = removal.Result()
	o.check(err)
	o.exits(other, "removed from the cluster")

	o.run("member", "rm", leader.Name)
	o.exits(leader, "removed from the cluster")
	o.check(delivers(heir, heir.URL("inherited"), data))
	o.refuses("last coordinator", "member", "rm", heir.Name)
	o.put("later", data)
}

func TestJoinerVotesOnlyOnceItHoldsEverything(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	data := random("joiner", 4*mib)
	o.put("file", data)

	joiner := o.define(cluster.Coordinator, harness.Spec{Join: o.token(cluster.Coordinator)})
	free := o.fill(o.mountDisk(joiner.Dir, 32*mib), 18*mib)
	o.start(joiner)
	o.says(`c2 +coordinator +joining .*disk full`, "member", "ls")
	o.put("meanwhile", []byte("the founder still decides alone"))
	if joiner.In(o.status()).Voter {
		t.Fatal("the joiner votes without the file")
	}
	free()
	o.settle()
	o.check(holds(joiner, data))
}

func TestCoordinatorFarBehindCatchesUpFromASnapshot(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	leader, followers := o.roles()
	behind := followers[0]
	gone := random("gone", kib)
	o.put("gone", gone)
	o.settle()
	behind.Kill()
	o.run("rm", "gone", "--purge")
	data := random("snapshot", mib)
	o.put("file", data)

	// Raft keeps 1,024 entries behind a snapshot.
	admin, err := o.Client()
	o.check(err)
	defer admin.Close()
	var writers errgroup.Group
	writers.SetLimit(16)
	for range 1100 {
		writers.Go(func() error {
			_, err := admin.Admin.CreateToken(t.Context(), &pb.CreateTokenRequest{Role: string(cluster.Publisher)})
			return err
		})
	}
	o.check(writers.Wait())
	o.eventually(func() error {
		if found, _ := filepath.Glob(filepath.Join(leader.Dir, "snapshots", "*[0-9]", "meta.json")); len(found) == 0 {
			return os.ErrNotExist
		}
		return nil
	})

	o.start(behind)
	o.eventually(func() error { return holds(behind, data) })
	o.settle()
	leader.Kill()
	o.put("after", data)
	o.serves("file", data)
	o.eventually(func() error { return lacks(behind, gone) })
}

func TestDownloadsGoOnWithoutAQuorumOrAnyCoordinator(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 1))
	node, data := o.Nodes()[0], random("outage", mib)
	o.put("file", data)
	o.settle()
	survivor, followers := o.roles()
	for _, d := range followers {
		d.Kill()
	}

	began, source := time.Now(), o.file(data)
	var commands errgroup.Group
	for _, args := range [][]string{{"put", source, "new"}, {"rm", "file"}, {"token", "create", "--role", "node"}} {
		commands.Go(func() error {
			r, err := o.try(args...)
			return refusal(r, err, "no quorum")
		})
	}
	o.check(delivers(node, survivor.URL("file"), data))
	o.says("NO QUORUM", "status")
	o.check(commands.Wait())
	if took := time.Since(began); took > harness.Patience/2 {
		t.Errorf("changes took %v to fail", took)
	}

	survivor.Kill()
	o.start(survivor)
	o.check(delivers(node, survivor.URL("file"), data))

	survivor.Kill()
	node.Kill()
	o.start(node)
	o.check(delivers(node, node.URL("file"), data))
	o.check(answers(node.URL("-/readyz"), http.StatusOK))
}

func TestWipedFounderAnswersNo404AndEmptiesNoNode(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	founder, node, data := o.Coordinators()[0], o.Nodes()[0], random("founder", kib)
	o.put("file", data)
	o.wipe(founder)
	o.start(founder)

	o.check(answers(founder.URL("file"), http.StatusServiceUnavailable))
	o.check(answers(founder.URL("-/readyz"), http.StatusServiceUnavailable))
	o.refuses("another cluster", "status")

	o.CLI.Token = o.adminTokenOf(founder)
	node.Join = o.token(cluster.Node)
	o.check(node.Restart(t.Context()))
	o.check(matches(node.Log(), "ignoring --join"))
	o.check(delivers(node, node.URL("file"), data))
}

func TestFrozenLeaderGivesWayWhenItWakes(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 2))
	deposed, _ := o.roles()
	o.put("file", []byte("old"))
	deposed.Freeze()
	data := random("deposed", mib)
	o.put("file", data)
	deposed.Thaw()

	o.CLI.Token = o.via(deposed, o.CLI.Token)
	o.put("other", []byte("through the old leader"))
	o.settle()
	o.serves("file", data)
	var entered int64
	status := o.status()
	for _, node := range o.Nodes() {
		entered += node.In(status).FromCentre
	}
	if entered > mib+64*kib {
		t.Errorf("%d bytes entered the IDC for a file of %d", entered, mib)
	}
}

func TestReusedChunksOutliveAPurgeAndAChangeOfLeader(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	data := random("reused", mib)
	o.put("games/old", data)
	put, feed := o.beginPut(o.CLI, "games/new")
	o.run("rm", "games/old", "--purge")
	leader, _ := o.roles()
	o.stop(leader)
	heir, _ := o.roles()
	o.awaitSweep(heir)

	_, err := feed.Write(data)
	o.check(errors.Join(err, feed.Close()))
	r, err := put.Result()
	o.check(err)
	o.check(matches(r.Stdout, fmt.Sprintf(`"reused": *%d\b`, len(data))))
	o.awaitSweep(heir)
	o.serves("games/new", data)
}

func TestCommitCountsTheCopiesOfReusedChunks(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	lacking := o.Coordinators()[2]
	free := o.fill(o.onSmallDisk(lacking, 40*mib), 15*mib)
	data := random("counted", mib)
	o.put("games/old", data)
	o.stop(o.Coordinators()[1])

	// There is a quorum and nothing to upload, but only one copy.
	o.refuses("no room", "put", o.file(data), "games/new")
	free()
	o.eventually(func() error { return holds(lacking, data) })
	o.put("games/new", data)
}
