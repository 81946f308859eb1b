package pki_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/pki/pkitest"
)

func load(t *testing.T, dir string) *pki.Identity {
	t.Helper()
	id, err := pki.LoadIdentity(dir, cluster.Node)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestIdentitySurvivesRestartsBeforeAndAfterEnrolling(t *testing.T) {
	dir, ca := t.TempDir(), pkitest.NewCA(t)
	first, second := load(t, dir), load(t, dir)
	if second.Enrolled() || second.ID() != first.ID() || !bytes.Equal(second.PublicKey(), first.PublicKey()) {
		t.Fatal("a join that is retried has another identity")
	}
	pkitest.Certify(t, ca, second, cluster.Node, time.Now())
	if third := load(t, dir); !third.Enrolled() || third.ID() != first.ID() || third.Fingerprint() != ca.Fingerprint() {
		t.Error("the enrolment was lost")
	}
	_, err := pki.LoadIdentity(dir, cluster.Coordinator)
	wantError(t, err, "belongs to a node, not a coordinator")
}

func TestBadIdentityFileIsRefusedAndKept(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "identity.pem")
	pkitest.Certify(t, pkitest.NewCA(t), load(t, dir), cluster.Node, time.Now())
	good, _ := os.ReadFile(path)
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "damaged"},
		{good[:len(good)-100], "damaged"},
		{good[:bytes.LastIndex(good, []byte("-----BEGIN"))], "damaged"},
		{bytes.Replace(good, []byte("Member: "), []byte("Member: x"), 1), "damaged"},
		{bytes.Replace(good, []byte("Version: 1"), []byte("Version: 2"), 1), "newer spate"},
	} {
		if err := os.WriteFile(path, c.data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := pki.LoadIdentity(dir, cluster.Node)
		wantError(t, err, c.want)
		if after, _ := os.ReadFile(path); !bytes.Equal(after, c.data) {
			t.Error("the file was rewritten")
		}
	}
}

func TestInstallTakesOnlyThisMembersCertificate(t *testing.T) {
	ca, otherCA := pkitest.NewCA(t), pkitest.NewCA(t)
	id, other := pkitest.NewMember(t, ca, cluster.Node), load(t, t.TempDir())
	issue := func(ca *pki.CA, key []byte, id cluster.MemberID, role cluster.Role) []byte {
		cert, err := ca.Issue(key, id, role, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return cert
	}
	wantError(t, id.Install(issue(ca, other.PublicKey(), id.ID(), cluster.Node), ca.Cert()), "another key")
	wantError(t, id.Install(issue(ca, id.PublicKey(), other.ID(), cluster.Node), ca.Cert()), "is for node "+string(other.ID()))
	wantError(t, id.Install(issue(ca, id.PublicKey(), id.ID(), cluster.Coordinator), ca.Cert()), "is for coordinator")
	foreign := issue(otherCA, id.PublicKey(), id.ID(), cluster.Node)
	wantError(t, id.Install(foreign, ca.Cert()), "not signed")
	if err := id.Install(foreign, otherCA.Cert()); !errors.Is(err, pki.ErrOtherCluster) {
		t.Errorf("changing the CA: %v", err)
	}
}

func TestRenewalIsDueAtHalfLife(t *testing.T) {
	id := pkitest.NewMember(t, pkitest.NewCA(t), cluster.Node)
	for days, want := range map[int]bool{0: false, 44: false, 46: true, 400: true} {
		if got := id.NeedsRenewal(time.Now().AddDate(0, 0, days)); got != want {
			t.Errorf("after %d days: NeedsRenewal = %v", days, got)
		}
	}
}

func TestStoredCAStillIssues(t *testing.T) {
	ca := pkitest.NewCA(t)
	stored, err := pki.ParseCA(ca.Marshal())
	if err != nil {
		t.Fatal(err)
	}
	if pkitest.NewMember(t, stored, cluster.Node).Fingerprint() != ca.Fingerprint() {
		t.Error("the fingerprint changed")
	}
}

func TestIssueRefusesBadRequests(t *testing.T) {
	ca, key := pkitest.NewCA(t), load(t, t.TempDir()).PublicKey()
	_, err := ca.Issue(key[1:], "a", cluster.Node, time.Now())
	wantError(t, err, "public key")
	_, err = ca.Issue(key, "a\nb", cluster.Node, time.Now())
	wantError(t, err, "member ID")
	_, err = ca.Issue(key, "a", cluster.Admin, time.Now())
	wantError(t, err, `role "admin"`)
}
