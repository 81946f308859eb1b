//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/internal/cluster"
	"spate/internal/token"
)

func TestCommandsSayWhyATokenIsRefused(t *testing.T) {
	s := shared(t)
	put := []string{"put", s.file([]byte("x")), "refused/file"}

	forged, err := token.Parse(s.cli.Token)
	s.check(err)
	forged.Secret[0]++

	revoked := s.token("publisher")
	parsed, err := token.Parse(revoked)
	s.check(err)
	s.mentions(s.run("token", "ls"), string(parsed.ID))
	s.run("token", "revoke", string(parsed.ID))

	s.as("").refuses("token", put...)
	s.as("hunter2").refuses("not a Spate token", put...)
	s.as(s.cli.Token[:len(s.cli.Token)-3]).refuses("cut short", put...)
	s.as(forged.Encode()).refuses("not valid|wrong|unknown", put...)
	s.as(revoked).refuses("revoked", put...)
	s.as(s.token("publisher", "--ttl", "1ms")).refuses("expired", put...)
	s.as(s.token("node")).refuses("node", put...)
	s.as(s.token("publisher")).refuses("admin", "token", "create", "--role", "admin")
	s.as(s.token("publisher")).refuses("admin", "config", "set", "retain.hold", "0s")
	s.hides("refused/file")
}

func TestTokenPrefixMatchesWholeSegments(t *testing.T) {
	s := shared(t)
	secret := random("secret", mib)
	s.putFile(secret, "studio-b/game", "--private")
	studio := s.as(s.token("publisher", "--prefix", "studio/"))
	const outside = "prefix|studio/"

	studio.putFile([]byte("mine"), "studio/game")
	studio.refuses(outside, "put", s.file(secret), "studio-b/game")
	studio.refuses(outside, "put", s.file(secret), "studio/copy", "--base", "studio-b/game")
	studio.refuses(outside, "rm", "studio-b/game")
	studio.refuses(outside, "sign", "studio-b/game")
	studio.refuses(outside, "versions", "studio-b/game")
	studio.refuses(outside, "get", "studio-b/game", filepath.Join(t.TempDir(), "out"))
	studio.refuses("admin", "rm", "studio/game", "--purge")
	if listed := studio.run("ls"); !strings.Contains(listed, "studio/game") || strings.Contains(listed, "studio-b") {
		t.Errorf("the studio lists:\n%s", listed)
	}
}

func TestLoginSavesTheToken(t *testing.T) {
	s := shared(t)
	s.putFile([]byte("x"), "login/file")
	user := s.as("")
	user.cli.Home = t.TempDir()

	user.refuses("token", "ls", "login")
	s.mentions(user.run("ls", "login", "--token", s.cli.Token), "login/file")
	user.run("login", s.token("publisher"))
	s.mentions(user.run("ls", "login"), "login/file")

	if mode := s.stat(filepath.Join(s.Coordinators()[0].Dir, "admin.token")).Mode(); mode != 0o600 {
		t.Errorf("admin.token has the mode %v", mode)
	}
}

func TestJoinersAreRefusedWithTheReason(t *testing.T) {
	s := own(t, harness.Grid(1, 0, 0))
	other := harness.New(t, harness.Grid(1, 1, 1))
	refused := func(role cluster.Role, join, why string) {
		t.Helper()
		d, err := s.Define(role, harness.Spec{IDC: "idc1", Join: join})
		s.check(err)
		if d.Start(t.Context()) == nil || d.Running() {
			t.Fatalf("a %s that should be refused (%s) runs", role, why)
		}
		s.mentions(d.Log(), why)
	}

	refused(cluster.Node, "", "--join")
	refused(cluster.Node, s.token("publisher"), "publisher")
	refused(cluster.Coordinator, s.token("node"), "node.*token|token.*node")

	foreign, err := token.Parse(other.Nodes()[0].Join)
	s.check(err)
	foreign.Addresses = []string{s.Coordinators()[0].Address()}
	refused(cluster.Node, foreign.Encode(), "another cluster")
	s.as(foreign.Encode()).refuses("another cluster", "ls")

	// A member of the other cluster finds ours where its own coordinator was.
	stray, gone := other.Nodes()[0], other.Coordinators()[0]
	gone.Kill()
	impostor, err := s.Define(cluster.Coordinator, harness.Spec{IP: gone.IP})
	s.check(err)
	s.check(impostor.Start(t.Context()))
	s.eventually(func() error {
		if !strings.Contains(stray.Log(), "another cluster") {
			return errors.New("the node has not said that the coordinator is of another cluster")
		}
		return nil
	})
	s.expects(http.StatusServiceUnavailable, impostor.URL("-/readyz"))
	s.expects(http.StatusOK, impostor.URL("-/healthz"))

	if members := s.status().Members; len(members) != 1 {
		t.Errorf("the members are %v", members)
	}
}
