//go:build linux

package recovery

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/pki"
)

// watch starts `spate watch`, and returns its lines.
func (o operator) watch(cli harness.CLI, flags ...string) (p *harness.Process, lines *bufio.Scanner) {
	o.t.Helper()
	cmd, err := cli.Command(o.t.Context(), append([]string{"watch"}, flags...)...)
	o.check(err)
	r, w, err := os.Pipe()
	o.check(err)
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	p, err = harness.Spawn(cmd)
	o.check(errors.Join(err, r.SetReadDeadline(time.Now().Add(harness.Patience))))
	o.t.Cleanup(func() { p.Kill(); r.Close() })
	return p, bufio.NewScanner(r)
}

func (o operator) nextLine(lines *bufio.Scanner, pattern string) {
	o.t.Helper()
	lines.Scan()
	o.check(errors.Join(lines.Err(), matches(lines.Text(), pattern)))
}

// beginPut starts a put from stdin, and waits until its upload is open.
func (o operator) beginPut(cli harness.CLI, name string) (put *harness.Job, feed *os.File) {
	o.t.Helper()
	input, feed, err := os.Pipe()
	o.check(err)
	o.t.Cleanup(func() { feed.Close() })
	cli.Stdin = input
	put, err = cli.Start(o.t.Context(), "put", "-", name, "--json")
	o.check(errors.Join(err, input.Close()))
	o.says(name+` \(uploading\)`, "status")
	return put, feed
}

func TestPrefixAndRevocationHoldOnOpenConnections(t *testing.T) {
	o := operate(t, harness.Grid(1, 0, 0))
	publisher := o.CLI
	publisher.Token = o.token(cluster.Publisher, "--prefix", "games/")
	watcher, lines := o.watch(publisher)
	o.nextLine(lines, "Watching")
	o.put("games2/secret", []byte("outside"))
	o.put("games/open", []byte("inside"))
	o.nextLine(lines, `"games/open"`)

	put, feed := o.beginPut(publisher, "games/slow")

	o.run("token", "revoke", string(o.parse(publisher.Token).ID))
	o.nextLine(lines, "revoked")
	if watcher.Wait() == nil {
		t.Error("a revoked watch ended with status 0")
	}
	o.check(feed.Close())
	r, err := put.Result()
	o.check(refusal(r, err, "revoked"))
	o.refuses("games/slow", "versions", "games/slow")
}

func TestServerThatIsCutOffIsNamedAndStillExpiresFiles(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 2))
	_, followers := o.roles()
	node, follower := o.Nodes()[0], followers[0]
	publisher := o.parse(o.token(cluster.Publisher))
	o.put("withdrawn", []byte("withdrawn"))
	node.Freeze()
	follower.Freeze()
	for _, args := range [][]string{{"rm", "withdrawn"}, {"token", "revoke", string(publisher.ID)}} {
		named := report[struct{ Unconfirmed []string }](o, args...).Unconfirmed
		if !slices.Equal(named, []string{follower.Name, node.Name}) {
			t.Errorf("%s names %q as unconfirmed", args[0], named)
		}
	}
	o.put("missed", random("missed", kib))
	o.says(node.Name+".*not connected", "status", "missed")
	node.Thaw()
	follower.Thaw()
	o.eventually(func() error { return answers(node.URL("withdrawn"), http.StatusNotFound) })
	o.settle()

	o.put("brief", []byte("brief"), "--expire", "4s")
	for _, d := range o.Coordinators() {
		d.Kill()
	}
	o.eventually(func() error { return answers(node.URL("brief"), http.StatusNotFound) })
}

func TestRemovedNodeExitsAndCannotReturn(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 2))
	running, absent := o.Nodes()[0], o.Nodes()[1]
	o.stop(absent)
	o.run("member", "rm", running.Name)
	o.exits(running, "removed from the cluster")

	o.run("member", "rm", absent.Name)
	secret := random("secret", kib)
	o.put("secret", secret, "--private")
	_ = absent.Start(t.Context()) // it may or may not get as far as being ready
	o.exits(absent, "removed from the cluster")
	o.check(lacks(absent, secret))

	o.wipe(absent)
	o.start(absent)
	o.eventually(func() error { return holds(absent, secret) })
}

// backdate gives stopped daemons certificates that were issued at the given
// time. The first must be a coordinator, whose catalog has the CA.
func (o operator) backdate(issued time.Time, daemons ...*harness.Daemon) {
	o.t.Helper()
	replica, err := catalog.OpenReplica(filepath.Join(daemons[0].Dir, "catalog.db"), slog.New(slog.DiscardHandler))
	o.check(err)
	ca, err := pki.ParseCA(replica.State().Authority().GetCa())
	o.check(errors.Join(err, replica.Close()))
	for _, d := range daemons {
		id := o.identity(d)
		cert, err := ca.Issue(id.PublicKey(), id.ID(), d.Role, issued)
		o.check(err)
		o.check(id.Install(cert, ca.Cert()))
	}
}

func (o operator) identity(d *harness.Daemon) *pki.Identity {
	o.t.Helper()
	id, err := pki.LoadIdentity(d.Dir, d.Role)
	o.check(err)
	return id
}

func TestCertificatesRenewEvenAfterMonthsOff(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 2))
	o.stop(o.Daemons()...)
	o.backdate(time.Now().AddDate(0, -8, 0), o.Daemons()...)
	o.backdate(time.Now().AddDate(0, 0, -50), o.Coordinators()[0], o.Nodes()[0])
	for _, d := range o.Daemons() {
		d.Join = "" // those tokens would have expired long ago
	}
	o.check(os.Remove(filepath.Join(o.Coordinators()[2].Dir, "catalog.db"))) // and with it the CA
	o.start(o.Daemons()...)
	o.settle()
	data := random("renewed", mib)
	o.put("file", data)
	for _, d := range o.Daemons() {
		o.eventually(func() error { return holds(d, data) })
		if o.identity(d).NeedsRenewal(time.Now()) {
			t.Errorf("%s has not renewed its certificate", d.Name)
		}
	}
}

func TestCertificatesRenewWhileDaemonsRun(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	o.stop(o.Daemons()...)
	due := time.Now().Add(5 * time.Second)
	o.backdate(due.Add(-45*24*time.Hour), o.Daemons()...)
	o.start(o.Daemons()...)
	for _, d := range o.Daemons() {
		o.eventually(func() error {
			if o.identity(d).NeedsRenewal(due.Add(time.Hour)) {
				return errors.New(d.Name + " has not renewed its certificate")
			}
			return nil
		})
	}
	o.settle()
}

func TestDaemonsComeBackOnOtherAddresses(t *testing.T) {
	o := operate(t, harness.Grid(3, 1, 2))
	for _, d := range o.Daemons() {
		o.stop(d)
		o.move(d)
		o.start(d)
		if d.Role == cluster.Coordinator {
			o.CLI.Token = o.via(d, o.CLI.Token)
		}
		o.settle()
	}
	data := random("moved", mib)
	o.put("file", data)
	o.serves("file", data)
	if members := o.status().Members; len(members) != len(o.Daemons()) {
		t.Errorf("the moved daemons became %d members", len(members))
	}
}

func TestNodeFollowsTheOnlyCoordinatorToANewAddress(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	coordinator, node := o.Coordinators()[0], o.Nodes()[0]
	o.stop(coordinator, node)
	o.move(coordinator)
	o.start(coordinator)
	o.CLI.Token = o.via(coordinator, o.CLI.Token)
	node.Join = o.token(cluster.Node)
	o.start(node)
	o.settle()
}

func TestSharedCopiedOrNewerDirectoryIsRefused(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	for _, original := range o.Daemons() {
		second := o.define(original.Role, harness.Spec{Name: original.Name + "-second", IDC: original.IDC})
		second.Dir = original.Dir
		o.refuses("another daemon is using it", second.Args()...)

		second.Dir = filepath.Join(t.TempDir(), "copy")
		o.check(os.CopyFS(second.Dir, os.DirFS(original.Dir)))
		o.refuses("is a copy", second.Args()...)

		o.check(os.WriteFile(filepath.Join(second.Dir, "format.json"), []byte(`{"version":1000}`), 0o600))
		before := o.snapshot(second.Dir)
		o.refuses("use a newer spate", second.Args()...)
		o.refuses("use a newer spate", "recover", "--data", second.Dir)
		if !maps.Equal(before, o.snapshot(second.Dir)) {
			t.Errorf("the newer directory of a %s was changed", original.Role)
		}
	}
	o.put("file", []byte("the originals are unharmed"))
	o.serves("file", []byte("the originals are unharmed"))
}

func TestCopyThatStartsWithoutACatalogIsRefusedByTheCoordinator(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 1))
	original, twin := o.Nodes()[0], o.define(cluster.Node, harness.Spec{IDC: "idc1"})
	o.check(os.CopyFS(twin.Dir, os.DirFS(original.Dir)))
	o.check(os.Remove(filepath.Join(twin.Dir, "catalog.db")))
	o.refuses("is a copy", twin.Args()...)
	o.put("file", []byte("unharmed"))
	o.check(delivers(original, o.URL("file"), []byte("unharmed")))
}

func TestSIGTERMLetsDownloadsFinish(t *testing.T) {
	o := operate(t, harness.Grid(1, 1, 2))
	leaving, staying, data := o.Nodes()[0], o.Nodes()[1], random("drain", 24*mib)
	o.put("file", data)
	o.settle()
	response, err := web.Get(leaving.URL("file"))
	o.check(err)
	defer response.Body.Close()

	leaving.Process().Signal(syscall.SIGTERM)
	o.says(leaving.Name+" +node +down", "member", "ls")
	o.check(delivers(staying, o.URL("file"), data))
	if !leaving.Running() {
		t.Fatal("the node did not wait for its download")
	}
	if body, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(body, data) {
		t.Fatalf("the download ended after %d bytes: %v", len(body), err)
	}
	o.check(leaving.Process().Wait())
}
