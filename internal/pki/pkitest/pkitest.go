// Package pkitest makes clusters and members for tests.
package pkitest

import (
	"testing"
	"time"

	"spate/internal/cluster"
	"spate/internal/pki"
)

// LongAgo is a time since which any member's certificate has expired.
func LongAgo() time.Time { return time.Now().AddDate(0, -6, 0) }

// NewCA returns the authority of a new cluster.
func NewCA(t testing.TB) *pki.CA {
	t.Helper()
	ca, err := pki.NewCA(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return ca
}

// NewMember returns an identity that ca has just certified.
func NewMember(t testing.TB, ca *pki.CA, role cluster.Role) *pki.Identity {
	t.Helper()
	id, err := pki.LoadIdentity(t.TempDir(), role)
	if err != nil {
		t.Fatal(err)
	}
	return Certify(t, ca, id, role, time.Now())
}

// Certify gives id a certificate that was issued at the given time, and returns id.
func Certify(t testing.TB, ca *pki.CA, id *pki.Identity, role cluster.Role, issued time.Time) *pki.Identity {
	t.Helper()
	cert, err := ca.Issue(id.PublicKey(), id.ID(), role, issued)
	if err == nil {
		err = id.Install(cert, ca.Cert())
	}
	if err != nil {
		t.Fatal(err)
	}
	return id
}
