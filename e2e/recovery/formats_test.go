//go:build linux

package recovery

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/internal/cluster"
)

// A fixture is a zip of what one version of Spate left on disk, and of what it
// said about it. Every later version must still read all of them.
const (
	fixtureCoordinator = "coordinator"
	fixtureNode        = "node"
	fixtureBackup      = "backup"
	fixtureLogin       = "login.json"
	fixtureFacts       = "facts.json"
)

// facts is what was true of a fixture's cluster.
type facts struct {
	Admin, Publisher, Revoked, Joiner string // tokens

	Files    map[string]string // SHA-256 by path and query of the URL
	Hidden   []string          // paths that are a 404
	Reports  map[string][]row  // by command line
	Settings map[string]string
	Client   string // an address that an import gives the carrier below
	Carrier  string
}

// row is one item of a command's JSON.
type row map[string]json.RawMessage

// within allows other to have more fields, as a later version may.
func (r row) within(other row) bool {
	for field, value := range r {
		if !bytes.Equal(value, other[field]) {
			return false
		}
	}
	return true
}

func TestStoredFormatsStayReadable(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Run("data directories", func(t *testing.T) { openFixture(t, fixture).readDirectories() })
			t.Run("raft alone", func(t *testing.T) { openFixture(t, fixture).readRaft() })
			t.Run("backup", func(t *testing.T) { openFixture(t, fixture).readBackup() })
		})
	}
}

// museum is a fixture, unpacked, with its daemons at new addresses.
type museum struct {
	operator
	facts
	dir               string
	coordinator, node *harness.Daemon
}

func openFixture(t *testing.T, path string) museum {
	m := museum{operator: operate(t, harness.Grid(1, 0, 0)), dir: t.TempDir()}
	m.stop(m.Daemons()...) // The harness starts no cluster without a founder.
	archive, err := zip.OpenReader(path)
	m.check(err)
	m.check(errors.Join(os.CopyFS(m.dir, archive), archive.Close()))
	m.check(json.Unmarshal(m.read(fixtureFacts), &m.facts))
	m.coordinator = m.define(cluster.Coordinator, harness.Spec{Name: fixtureCoordinator})
	m.coordinator.Dir = filepath.Join(m.dir, fixtureCoordinator)
	m.node = m.define(cluster.Node, harness.Spec{Name: fixtureNode, IDC: "east"})
	m.node.Dir = filepath.Join(m.dir, fixtureNode)
	m.CLI.Token = m.via(m.coordinator, m.Admin)
	return m
}

func (m museum) read(name string) []byte {
	m.t.Helper()
	data, err := os.ReadFile(filepath.Join(m.dir, name))
	m.check(err)
	return data
}

func (m museum) readDirectories() {
	m.start(m.node)
	m.checkFiles(m.node)
	m.stop(m.node)

	m.start(m.coordinator)
	m.checkFiles(m.coordinator)
	m.checkCatalog()
	m.checkLogin()
	m.checkCarriesOn()
}

// readRaft has the catalog rebuilt from the snapshot and the log.
func (m museum) readRaft() {
	m.check(os.Remove(filepath.Join(m.coordinator.Dir, "catalog.db")))
	m.start(m.coordinator)
	m.settle()
	m.checkFiles(m.coordinator)
	m.checkCatalog()
}

func (m museum) readBackup() {
	m.restore(m.coordinator, filepath.Join(m.dir, fixtureBackup))
	m.checkFiles(m.coordinator)
	m.checkCatalog()
	m.checkCarriesOn()
}

func (m museum) checkFiles(d *harness.Daemon) {
	m.t.Helper()
	base := "http://" + d.HTTPAddress()
	for path, want := range m.Files {
		body, _, err := fetch(base+path, http.StatusOK)
		m.check(err)
		if got := fmt.Sprintf("%x", sha256.Sum256(body)); got != want {
			m.t.Errorf("%s at %s has SHA-256 %s, want %s", path, d.Name, got, want)
		}
	}
	for _, path := range m.Hidden {
		m.check(answers(base+path, http.StatusNotFound))
	}
}

func (m museum) checkCatalog() {
	m.t.Helper()
	for command, rows := range m.Reports {
		got := m.rows(command)
		for _, want := range rows {
			if !slices.ContainsFunc(got, want.within) {
				m.t.Errorf("spate %s lacks %s in %s", command, want, got)
			}
		}
	}
	settings := report[map[string]string](m.operator, "config", "get")
	for key, want := range m.Settings {
		if settings[key] != want {
			m.t.Errorf("%s is %q, want %q", key, settings[key], want)
		}
	}
	m.says("carrier.*"+m.Carrier, "where", m.Client, "--json")
	publisher := m.via(m.coordinator, m.Publisher)
	m.says("games/client", "ls", "--token", publisher)
	m.refuses("limited to games", "versions", "private", "--token", publisher)
	m.refuses("revoked", "ls", "--token", m.via(m.coordinator, m.Revoked))
}

// rows leaves out URLs, which depend on where the coordinator runs.
func (o operator) rows(command string) []row {
	o.t.Helper()
	rows := report[[]row](o, strings.Fields(command)...)
	for _, r := range rows {
		delete(r, "url")
	}
	return rows
}

func (o operator) loginPath() string {
	return filepath.Join(o.CLI.Home, ".config", "spate", "login.json")
}

func (m museum) checkLogin() {
	m.t.Helper()
	login := bytes.Replace(m.read(fixtureLogin), []byte(m.Admin), []byte(m.CLI.Token), 1)
	m.check(os.MkdirAll(filepath.Dir(m.loginPath()), 0o700))
	m.check(os.WriteFile(m.loginPath(), login, 0o600))
	user := m.CLI
	user.Token = ""
	_, err := user.Run(m.t.Context(), "ls")
	m.check(err)
}

// checkCarriesOn has the old node return, and a put reuse the old block lists.
func (m museum) checkCarriesOn() {
	m.t.Helper()
	m.node.Join = m.via(m.coordinator, m.Joiner)
	m.start(m.node)
	m.settle()
	m.checkFiles(m.node)

	old, _, err := fetch(m.node.URL("games/client"), http.StatusOK)
	m.check(err)
	next := append(old, "and more"...)
	receipt := report[struct{ Reused int }](m.operator, "put", m.file(next), "games/client")
	if receipt.Reused == 0 {
		m.t.Error("a put reused nothing of the stored version")
	}
	m.check(delivers(m.node, m.node.URL("games/client"), next))
}
