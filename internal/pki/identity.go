package pki

import (
	"crypto/ecdsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/atomicfile"
	"spate/internal/cluster"
)

const identityFile = "identity.pem"

// Identity is a member's ID, role and key, and once it has enrolled, its
// certificate and the CA's. It is safe for concurrent use.
type Identity struct {
	path string
	id   cluster.MemberID
	role cluster.Role
	key  *ecdsa.PrivateKey

	installing sync.Mutex                // keeps the file and enrolment in step
	enrolment  atomic.Pointer[enrolment] // nil until the first Install
}

type enrolment struct{ leaf, ca *x509.Certificate }

// LoadIdentity reads the identity kept in dir. If there is none it makes one,
// and saves it at once so that a join that crashed retries with the same ID.
func LoadIdentity(dir string, role cluster.Role) (*Identity, error) {
	path := filepath.Join(dir, identityFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createIdentity(path, role)
	}
	if err != nil {
		return nil, err
	}
	i, err := parseIdentity(path, data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if i.role != role {
		return nil, fmt.Errorf("%s belongs to a %s, not a %s: give each daemon its own data directory", path, i.role, role)
	}
	return i, nil
}

func createIdentity(path string, role cluster.Role) (*Identity, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	i := &Identity{path: path, id: cluster.NewMemberID(), role: role, key: key}
	if err := i.save(); err != nil {
		return nil, err
	}
	return i, nil
}

func parseIdentity(path string, data []byte) (*Identity, error) {
	b, err := parseBundle(data)
	if err != nil {
		return nil, err
	}
	if !validID.MatchString(string(b.id)) || !b.role.Joins() {
		return nil, errors.New("it is damaged: the member's ID or role is missing")
	}
	i := &Identity{path: path, id: b.id, role: b.role, key: b.key}
	if len(b.certs) == 0 {
		return i, nil
	}
	if len(b.certs) != 2 {
		return nil, errors.New("it is damaged: it should hold two certificates")
	}
	e := &enrolment{leaf: b.certs[0], ca: b.certs[1]}
	if err := i.check(e); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	i.enrolment.Store(e)
	return i, nil
}

func (i *Identity) save(certs ...*x509.Certificate) error {
	return atomicfile.Write(i.path, bundle{id: i.id, role: i.role, key: i.key, certs: certs}.marshal())
}

// ID returns the member's ID, which never changes.
func (i *Identity) ID() cluster.MemberID { return i.id }

// PublicKey returns the key to be certified, as PKIX DER.
func (i *Identity) PublicKey() []byte {
	der, _ := x509.MarshalPKIXPublicKey(i.key.Public()) // It fails only for unnamed curves.
	return der
}

// Enrolled reports whether the member has a certificate, even an expired one.
func (i *Identity) Enrolled() bool { return i.enrolment.Load() != nil }

// Fingerprint identifies the member's cluster. It is zero until it enrols.
func (i *Identity) Fingerprint() Fingerprint {
	if e := i.enrolment.Load(); e != nil {
		return fingerprintOf(e.ca)
	}
	return Fingerprint{}
}

// NeedsRenewal reports whether the certificate is missing or past half its life.
func (i *Identity) NeedsRenewal(now time.Time) bool {
	e := i.enrolment.Load()
	return e == nil || e.leaf.NotAfter.Sub(now) < memberLife/2
}

// NextRenewalCheck is how long a running member waits before it asks
// NeedsRenewal again: until renewal is due, but at most an hour, in case the
// clock is set or a renewal has failed.
func (i *Identity) NextRenewalCheck(now time.Time) time.Duration {
	if i.NeedsRenewal(now) {
		return time.Hour
	}
	return min(i.enrolment.Load().leaf.NotAfter.Sub(now)-memberLife/2+time.Second, time.Hour)
}

// Install checks and saves a certificate for this member, which new handshakes
// then use. An enrolled member cannot change its CA.
func (i *Identity) Install(certDER, caDER []byte) error {
	leaf, leafErr := x509.ParseCertificate(certDER)
	ca, caErr := x509.ParseCertificate(caDER)
	if err := errors.Join(leafErr, caErr); err != nil {
		return fmt.Errorf("install a certificate: %w", err)
	}
	e := &enrolment{leaf: leaf, ca: ca}
	if err := i.check(e); err != nil {
		return fmt.Errorf("install a certificate: %w", err)
	}

	i.installing.Lock()
	defer i.installing.Unlock()
	if old := i.enrolment.Load(); old != nil && !old.ca.Equal(ca) {
		return fmt.Errorf("install a certificate: %w", ErrOtherCluster)
	}
	if err := i.save(leaf, ca); err != nil {
		return err
	}
	i.enrolment.Store(e)
	return nil
}

// check makes sure that e certifies this identity. Dates are left to peers.
func (i *Identity) check(e *enrolment) error {
	peer, err := memberOf(e.leaf, e.ca)
	switch {
	case err != nil:
		return err
	case peer.ID != i.id || peer.Role != i.role:
		return fmt.Errorf("the certificate is for %s %s, not %s %s", peer.Role, peer.ID, i.role, i.id)
	case !i.key.PublicKey.Equal(e.leaf.PublicKey):
		return errors.New("the certificate is for another key")
	}
	return nil
}
