//go:build linux

package recovery

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/cluster"
)

var newFixture = flag.String("write-fixture", "", "write what this version stores to testdata/`NAME`.zip")

// century keeps whatever has a lifetime from ending while the fixture is in use.
const century = "36500d"

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("it runs only with -write-fixture NAME")
	}
	o := operate(t, harness.Shape{
		Coordinators: []harness.Spec{{Name: fixtureCoordinator}},
		Nodes:        []harness.Spec{{Name: fixtureNode, IDC: "east"}, {IDC: "west"}},
	})
	coordinator, node, removed := o.Coordinators()[0], o.Nodes()[0], o.Nodes()[1]
	f := &facts{Files: map[string]string{}, Reports: map[string][]row{}}
	o.run("route", "add", "east", "west")
	o.stop(removed)
	o.run("member", "rm", removed.Name)
	o.configure(f)
	o.publishFiles(f)

	// What came before is now in a raft snapshot, and what follows is in the log.
	o.stop(coordinator)
	o.run("recover", "--data", coordinator.Dir)
	o.start(coordinator)
	o.settle()
	o.publishTree(f)
	o.issueTokens(f)
	o.record(f)

	dir := t.TempDir()
	o.run("backup", filepath.Join(dir, fixtureBackup))
	o.run("login", f.Admin)
	o.check(os.Rename(o.loginPath(), filepath.Join(dir, fixtureLogin)))
	encoded, err := json.Marshal(f)
	o.check(errors.Join(err, os.WriteFile(filepath.Join(dir, fixtureFacts), encoded, 0o600)))
	o.mothball(coordinator, node)
	o.check(os.Rename(coordinator.Dir, filepath.Join(dir, fixtureCoordinator)))
	o.check(os.Rename(node.Dir, filepath.Join(dir, fixtureNode)))
	o.check(writeZip(filepath.Join("testdata", *newFixture+".zip"), dir))
}

func (f *facts) serve(path string, data []byte) {
	f.Files[path] = fmt.Sprintf("%x", sha256.Sum256(data))
}

func (o operator) configure(f *facts) {
	f.Settings = map[string]string{"retain.hold": century, "retain.versions": "7", "idc.east.uplink": "10Gbit"}
	for key, value := range f.Settings {
		o.run("config", "set", key, value)
	}
	f.Client, f.Carrier = "203.0.113.9", "unicom"
	o.run("iplib", "import", o.file([]byte("203.0.113.0/24\n")), "--carrier", f.Carrier)
}

// text compresses well, which keeps the fixture small, but has no two blocks
// alike.
func text(lines int) (data []byte) {
	for i := range lines {
		data = fmt.Appendf(data, "%s %d\n", strings.Repeat("spate ", 40), i)
	}
	return data
}

func (o operator) publishFiles(f *facts) {
	first, second, staged := text(2000), text(2100), []byte("staged")
	o.put("games/client", first)
	o.put("games/client", second)
	o.put("games/client", staged, "--stage")
	o.run("promote", "games/client", "--at", century)
	f.serve("/-/v/1/games/client", first)
	f.serve("/games/client", second)
	f.serve(o.sign("games/client", "--version", "3"), staged)

	secret := random("private", kib)
	o.put("private", secret, "--private", "--expire", century)
	f.serve(o.sign("private"), secret)

	o.put("removed", []byte("removed"))
	o.run("rm", "removed")
	f.Hidden = []string{"/-/v/3/games/client", "/private", "/removed", "/-/v/1/removed"}
}

func (o operator) sign(args ...string) string {
	link, err := url.Parse(report[struct{ URL string }](o, append([]string{"sign", "--ttl", century}, args...)...).URL)
	o.check(err)
	return link.RequestURI()
}

// publishTree makes a manifest that is too large to be inline.
func (o operator) publishTree(f *facts) {
	dir := o.t.TempDir()
	for i := range 40 {
		name, data := fmt.Sprintf("%s-%d", strings.Repeat("n", 200), i), bytes.Repeat([]byte{byte(i)}, i)
		o.check(os.WriteFile(filepath.Join(dir, name), data, 0o600))
		f.serve("/games/patch/"+name, data)
	}
	o.run("put", dir, "games/patch")
	o.put("games/patch/undone", []byte("undone"))
	o.run("rollback", "games/patch")
	f.Hidden = append(f.Hidden, "/games/patch/undone")
}

func (o operator) issueTokens(f *facts) {
	f.Admin, f.Joiner = o.token(cluster.Admin), o.token(cluster.Node, "--ttl", century)
	f.Publisher, f.Revoked = o.token(cluster.Publisher, "--prefix", "games/"), o.token(cluster.Publisher)
	o.run("token", "revoke", string(o.parse(f.Revoked).ID))
	// The first nodes joined with a token that lasts a day.
	o.run("token", "revoke", string(o.parse(o.Nodes()[0].Join).ID))
}

func (o operator) record(f *facts) {
	for _, command := range []string{
		"ls", "ls games/", "token ls", "route ls", "iplib ls",
		"versions games/client", "versions games/patch", "versions private", "versions removed",
	} {
		if f.Reports[command] = o.rows(command); len(f.Reports[command]) == 0 {
			o.t.Fatalf("spate %s reports nothing", command)
		}
	}
}

// mothball stops the daemons so that they can start on any machine at any date.
// Their stored addresses have port 0, where nothing can listen, and their
// certificates expired long ago, so every reader has to renew them.
func (o operator) mothball(coordinator, node *harness.Daemon) {
	for _, d := range []*harness.Daemon{node, coordinator} {
		d.Flags = []string{"--advertise", d.IP.String() + ":0"}
		o.check(d.Restart(o.t.Context()))
		o.eventually(func() error {
			if d == node {
				return matches(o.run("member", "ls"), d.IP.String()+":0 ")
			}
			seeds, err := os.ReadFile(filepath.Join(node.Dir, "coordinators.json"))
			return errors.Join(err, matches(string(seeds), `:0"`))
		})
	}
	o.stop(node, coordinator)
	o.backdate(time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC), coordinator, node)
}

// writeZip never replaces a fixture, because old ones are the point.
func writeZip(path, dir string) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(out)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), out.Close())
}
