//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
	"spate/internal/client"
	"spate/internal/name"
	"spate/internal/pack"
)

// tenfold ends the name of a scenario that repeats another at ten times the size.
const tenfold = "-x10"

var operationScenarios = slices.Concat(
	atTwoSizes("catalog", "%d releases of 1 KiB, on 1 coordinator and 1 node", 10_000, func(releases int) (recipe, measurement) {
		return randomFile(kib), onLoopback(harness.Grid(1, 1, 1), timing(func(w *stopwatch) { w.catalog(w.scale.of(releases)) }))
	}),
	atTwoSizes("release", "a tree of %d files of up to 4 MiB, on 1 coordinator and 1 node", 1000, func(files int) (recipe, measurement) {
		return mixedTree(files), withFTP
	}),
	atTwoSizes("fleet", "%d stand-in nodes that report to 1 coordinator", 100, func(nodes int) (recipe, measurement) {
		return randomFile(64 * mib), onLoopback(harness.Grid(1, 0, 0), timing(func(w *stopwatch) { w.fleet(w.scale.of(nodes)) }))
	}),
)

func atTwoSizes(name, about string, size int, at func(size int) (recipe, measurement)) (both []scenario) {
	for _, suffix := range []string{"", tenfold} {
		payload, measure := at(size)
		both = append(both, scenario{
			name: name + suffix, about: fmt.Sprintf(about, size),
			payload: payload, entrants: entrants{spate: measure}, timeout: 20 * time.Minute,
		})
		size *= 10
	}
	return both
}

// catalog times what could depend on the number of releases.
func (w *stopwatch) catalog(releases int) {
	const name = "timed/file"
	w.fill(0, releases*9/10)
	w.once("the last tenth of the puts, 32 at a time", func() error { w.fill(releases*9/10, releases); return nil })
	w.change("put", w.payload.path, name)
	w.change("put --stage", w.payload.path, name)
	w.change("promote", name)
	w.change("rollback", name)
	w.query("versions", name)
	w.query("sign", name)
	w.once("spate get", w.command("get", name, filepath.Join(w.dir, "got")))
	w.repeated("spate ls PREFIX", w.command("ls", "timed"))
	w.repeated("spate status NAME", w.command("status", name))
	w.query("ls")
	w.once("spate watch, to its first line", w.firstChange)
	w.urls(name, name)
	w.change("rm", name)
	w.administer()
	w.idle()
	w.lifeCycle()
}

// fill publishes the releases numbered from first up to last, a thousand to a folder.
func (w *stopwatch) fill(first, last int) {
	w.do(func() error {
		api, err := w.Client()
		if err != nil {
			return err
		}
		defer api.Close()
		g, ctx := errgroup.WithContext(w.ctx)
		g.SetLimit(32)
		for i := first; i < last && ctx.Err() == nil; i++ {
			g.Go(func() error {
				n := fmt.Sprintf("many/%03d/%06d", i/1000, i)
				_, err := api.Put(ctx, pack.Stream(io.LimitReader(noise(n), kib), kib), client.PutOptions{Name: name.Path(n)})
				return err
			})
		}
		return g.Wait()
	})
}

func withFTP(ctx context.Context, t *trial) (sample, error) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address, shape := free.Addr().String(), harness.Grid(1, 1, 1)
	free.Close()
	shape.Coordinators[0].Flags = []string{"--ftp", address}
	return onLoopback(shape, timing(func(w *stopwatch) { w.release(address) }))(ctx, t)
}

// release times what could depend on the size of one release.
func (w *stopwatch) release(ftpAddress string) {
	tree, out, leader := w.payload.path, filepath.Join(w.dir, "got"), w.Coordinators()[0]
	w.change("put --dry-run", tree, release)
	w.change("put", tree, release)
	w.once("spate put, unchanged", w.command("put", tree, release))
	w.once("spate put, one file into the tree", w.command("put", filepath.Join(tree, w.payload.files[0]), release+"/extra"))
	w.change("rollback", release)
	w.query("ls", release)
	w.repeated("spate status NAME", w.command("status", release))
	w.urls(release, release+"/"+w.payload.files[0])
	w.change("get", release, filepath.Join(out, payloadName))
	w.do(func() error { return w.payload.compare(w.ctx, onDisk(out)) })
	w.once("spate get, again", w.command("get", release, filepath.Join(out, payloadName)))
	w.lifeCycle()
	w.once("spate rm --purge, until the disks are free", w.purge(release))

	archive := filepath.Join(w.dir, "tree.tar")
	w.do(w.program("tar", "-cf", archive, "-C", tree, "."))
	for way, upload := range map[metric]func() error{
		"spate put --now": w.command("put", "--now", archive, "tar"),
		"HTTP upload":     w.curl("-T", archive, "--oauth2-bearer", w.CLI.Token, "http://"+leader.AdminAddress()+"/upload/tar"),
		"FTP upload":      w.curl("-T", archive, "-u", "bench:"+w.CLI.Token, "ftp://"+ftpAddress+"/tar"),
	} {
		w.do(func() error { return w.quiesce(w.ctx) })
		w.once(way+" of its tar", upload)
		w.do(w.command("status", "--wait", "tar"))
		w.do(w.purge("tar")) // or the next would reuse it
	}
}

// fleet times what could depend on the number of nodes.
func (w *stopwatch) fleet(nodes int) {
	var f *fleet
	w.once("all nodes join", func() (err error) {
		if f, err = w.enrolStandIns(w.ctx, nodes); err != nil {
			return err
		}
		return harness.Until(w.ctx, func() error { return f.checkUp(w.ctx) })
	})
	w.once("spate put of 64 MiB", w.command("put", w.payload.path, release))
	w.repeated("spate status NAME", w.command("status", release))
	w.repeated("console: a release's grid", w.console("ReleaseStatus", `{"name": "`+release+`", "gridCells": 128}`))
	w.urls(release, release)
	w.change("member drain", "stand-in-0")
	w.change("member undrain", "stand-in-0")
	w.administer()
	w.idle()
	w.do(func() error { return f.checkUp(w.ctx) })
}

func (w *stopwatch) urls(release, file string) {
	leader := w.Coordinators()[0]
	w.repeated("GET a file's redirect", w.request("GET", leader.URL(file), "", 302))
	w.repeated("GET a missing name", w.request("GET", leader.URL("no/such/name"), "", 404))
	w.repeated("GET /-/manifest", w.request("GET", leader.URL("-/manifest/"+release), "", 200))
	w.repeated("GET /-/metalink", w.request("GET", leader.URL("-/metalink/"+file), "", 200))
	w.repeated("GET /-/readyz", w.request("GET", leader.URL("-/readyz"), "", 200))
}

// administer times the commands that concern the whole cluster.
func (w *stopwatch) administer() {
	w.query("status")
	w.query("member ls")
	w.query("where", "202.96.128.86")
	w.change("token create", "--role", "publisher")
	w.query("token ls")
	w.change("config set", "retain.versions", "6")
	w.query("config get")
	w.query("route ls")
	list := filepath.Join(w.dir, "ranges.txt")
	w.do(func() error {
		var ranges bytes.Buffer
		for i := range 50_000 {
			fmt.Fprintf(&ranges, "10.%d.%d.0/25\n", i>>8, i&255)
		}
		return os.WriteFile(list, ranges.Bytes(), 0o600)
	})
	w.once("spate iplib import of 50,000 ranges", w.command("iplib", "import", list, "--carrier", "office"))
	w.query("iplib ls")
	w.change("iplib rm", filepath.Base(list))
	w.repeated("GET /metrics", w.request("GET", "http://"+w.Coordinators()[0].AdminAddress()+"/metrics", "", 200))
	w.repeated("console: status", w.console("Status", "{}"))
	w.repeated("console: a page of releases", w.console("List", "{}"))
}

// firstChange reads the newest change that a `spate watch` can be asked for.
func (w *stopwatch) firstChange() error {
	var status struct{ Seq uint64 }
	if err := w.CLI.JSON(w.ctx, &status, "status"); err != nil {
		return err
	}
	cmd, err := w.CLI.Command(w.ctx, "watch", "--since", fmt.Sprint(max(status.Seq, 20)-20))
	if err != nil {
		return err
	}
	watch, err := w.start(cmd)
	if err != nil {
		return err
	}
	return watch.await(`"seq"`)
}

func (w *stopwatch) curl(args ...string) func() error {
	return w.program("curl", append([]string{"-qfsS", "--noproxy", "*"}, args...)...)
}

func (w *stopwatch) program(name string, args ...string) func() error {
	return func() error {
		_, err := output(exec.CommandContext(w.ctx, name, args...))
		return err
	}
}
