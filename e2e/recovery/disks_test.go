//go:build linux

package recovery

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"spate/e2e/harness"
	"spate/internal/cluster"
	"spate/internal/datadir"
)

// disk is a small file system of the test's own.
type disk string

// mountDisk makes dir, which must not exist, a data directory on a small disk.
func (o operator) mountDisk(dir string, size int) disk {
	o.t.Helper()
	root := o.t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, fmt.Sprintf("size=%d", size)); err != nil {
		harness.Unable(o.t, "cannot mount a small disk: "+err.Error())
	}
	o.t.Cleanup(func() { o.check(syscall.Unmount(root, syscall.MNT_DETACH)) })
	data := filepath.Join(root, "data")
	o.check(errors.Join(os.Mkdir(data, 0o700), os.Symlink(data, dir)))
	return disk(root)
}

// fill leaves only so many bytes of the disk free, as another program might.
func (o operator) fill(d disk, leave int64) (free func()) {
	o.t.Helper()
	room, _, err := datadir.Space(string(d))
	o.check(err)
	path := filepath.Join(string(d), "ballast")
	if err := os.WriteFile(path, make([]byte, room-leave), 0o600); !errors.Is(err, syscall.ENOSPC) {
		o.check(err)
	}
	return func() { o.check(os.Remove(path)) }
}

func TestQuotaDropsOldVersionsFirstAndThenLeavesFilesToTheCoordinator(t *testing.T) {
	shape := harness.Grid(1, 1, 1)
	shape.Nodes[0].Flags = []string{"--quota", "20MiB"}
	o := operate(t, shape)
	coordinator, node := o.Coordinators()[0], o.Nodes()[0]
	var versions [][]byte
	for i := range 4 {
		versions = append(versions, random(fmt.Sprint("quota", i), 6*mib))
		o.put("game", versions[i])
		o.eventually(func() error { return holds(node, versions[i]) })
	}
	o.check(errors.Join(lacks(node, versions[0]), holds(node, versions[2])))
	o.check(delivers(nil, coordinator.URL("-/v/1/game"), versions[0]))
	o.check(delivers(nil, node.URL("-/v/1/game"), versions[0]))

	large := random("large", 24*mib)
	o.check(matches(o.run("put", o.file(large), "large"), "idc1-1.*quota reached"))
	o.says("idc1-1 .*quota reached", "status")
	o.says("idc1-1.*quota reached", "status", "large")
	o.check(delivers(coordinator, coordinator.URL("large"), large))
	o.check(delivers(coordinator, node.URL("large"), large))
	o.check(delivers(node, coordinator.URL("game"), versions[3]))
	if stored := node.In(o.status()).Stored; stored > 20*mib {
		t.Errorf("the node stores %d bytes, over its quota", stored)
	}

	o.run("rm", "large")
	next := random("next", 6*mib)
	o.put("game", next)
	o.eventually(func() error { return holds(node, next) })
}

func TestNodeOnAFullDiskServesSaysWhyAndResumes(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	node := o.define(cluster.Node, harness.Spec{IDC: "idc1", Join: o.token(cluster.Node)})
	disk := o.mountDisk(node.Dir, 40*mib)
	o.start(node)
	o.settle()
	before, during := random("before", mib), random("during", mib)
	o.put("before", before)

	free := o.fill(disk, 0)
	o.says("idc1-1 .*disk full", "status")
	o.put("during", during)
	o.serves("during", during)
	node.Kill()
	o.start(node)
	o.check(delivers(node, node.URL("before"), before))
	o.says("idc1-1.*disk full", "status", "during")

	free()
	o.eventually(func() error { return holds(node, during) })
	o.settle()
	o.eventually(func() error { return delivers(node, o.URL("during"), during) })
}

// onSmallDisk moves a coordinator's data to a disk of the given size.
func (o operator) onSmallDisk(d *harness.Daemon, size int) disk {
	o.t.Helper()
	o.stop(d)
	old := d.Dir + ".old"
	o.check(os.Rename(d.Dir, old))
	disk := o.mountDisk(d.Dir, size)
	o.check(os.CopyFS(d.Dir, os.DirFS(old)))
	o.start(d)
	o.settle()
	return disk
}

func TestPutThatDoesNotFitOnTheCoordinatorIsRefused(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	coordinator := o.Coordinators()[0]
	disk := o.onSmallDisk(coordinator, 40*mib)
	kept, large := random("kept", mib), random("large", 32*mib)
	o.put("kept", kept)

	o.refuses("no room.*this put needs", "put", o.file(large), "large")
	if stored := coordinator.In(o.status()).Stored; stored > 2*mib {
		t.Errorf("the put was refused only after %d bytes", stored)
	}

	// The size of stdin is not known, so it fails when the disk is full. What it
	// brought must not then keep other puts out.
	stream := o.CLI
	source, err := os.Open(o.file(large))
	o.check(err)
	defer source.Close()
	stream.Stdin = struct{ *os.File }{source}
	r, err := stream.Run(t.Context(), "put", "-", "stream")
	o.check(refusal(r, err, "no room"))
	o.says(`"spreads": *\[\]`, "status", "--json")
	o.put("small", random("small", 12*mib))

	free := o.fill(disk, 0)
	o.says("c1 .*disk full", "status")
	o.refuses("no room|no space", "put", o.file(random("more", mib)), "more")
	o.serves("kept", kept)
	coordinator.Kill()
	o.start(coordinator)
	o.serves("kept", kept)

	free()
	o.eventually(func() error { _, err := o.try("put", o.file(random("more", mib)), "more"); return err })
}

func TestOneFullCoordinatorOfThreeStopsNoPut(t *testing.T) {
	o := operate(t, harness.Grid(3, 0, 0))
	full := o.Coordinators()[0]
	disk := o.onSmallDisk(full, 40*mib)
	for leader, _ := o.roles(); leader != full; leader, _ = o.roles() {
		o.check(leader.Restart(t.Context()))
		o.settle()
	}
	free := o.fill(disk, 15*mib)
	o.says("c1 .*disk full", "status")
	data := random("majority", mib)
	o.put("file", data)
	free()
	o.eventually(func() error { return holds(full, data) })
}
