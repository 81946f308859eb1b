// Package pki is the cluster's certificate authority, its members' identities,
// and the TLS configurations that check them.
//
// Certificates name members, not addresses, so a daemon may come back anywhere.
// Keys are P-256, and connections are TLS 1.3.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"regexp"
	"time"

	"spate/internal/cluster"
)

const (
	memberLife = 90 * 24 * time.Hour
	caYears    = 100 // Every token pins the CA, so it must outlast the cluster.

	// clockSkew back-dates certificates by enough for a clock that was set to
	// the wrong time zone.
	clockSkew = 24 * time.Hour
)

// validID bounds the ID that a joiner picks for itself.
var validID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Fingerprint identifies a cluster. It is the SHA-256 of the CA's certificate.
type Fingerprint [32]byte

func fingerprintOf(ca *x509.Certificate) Fingerprint { return sha256.Sum256(ca.Raw) }

// CA signs the certificates of one cluster. It is immutable.
type CA struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

// NewCA makes the authority of a new cluster.
func NewCA(now time.Time) (*CA, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Spate cluster CA"},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("sign the CA's certificate: %w", err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &CA{key: key, cert: cert}, nil
}

// ParseCA reads what Marshal wrote.
func ParseCA(data []byte) (*CA, error) {
	b, err := parseBundle(data)
	if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	if len(b.certs) != 1 || !b.certs[0].IsCA || !b.key.PublicKey.Equal(b.certs[0].PublicKey) {
		return nil, errors.New("read the CA: it is not a CA's certificate with its own key")
	}
	return &CA{key: b.key, cert: b.certs[0]}, nil
}

// Marshal returns the certificate and the private key, as PEM.
func (ca *CA) Marshal() []byte {
	return bundle{key: ca.key, certs: []*x509.Certificate{ca.cert}}.marshal()
}

// Cert returns the CA's certificate, as DER. The caller must not change it.
func (ca *CA) Cert() []byte { return ca.cert.Raw }

// Fingerprint returns the hash that tokens pin.
func (ca *CA) Fingerprint() Fingerprint { return fingerprintOf(ca.cert) }

// Issue certifies for 90 days that publicKey (PKIX DER) belongs to the member
// id in the given role. It returns the certificate as DER.
func (ca *CA) Issue(publicKey []byte, id cluster.MemberID, role cluster.Role, now time.Time) (certDER []byte, err error) {
	if !validID.MatchString(string(id)) {
		return nil, errors.New("issue a certificate: a member ID is 1 to 64 letters, digits, - or _")
	}
	if !role.Joins() {
		return nil, fmt.Errorf("issue a certificate: only coordinators and nodes have one, not role %q", role)
	}
	parsed, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate: read the public key: %w", err)
	}
	if key, ok := parsed.(*ecdsa.PublicKey); !ok || key.Curve != elliptic.P256() {
		return nil, errors.New("issue a certificate: the public key is not P-256")
	}
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: string(id), OrganizationalUnit: []string{string(role)}},
		NotBefore:   now.Add(-clockSkew),
		NotAfter:    now.Add(memberLife),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca.cert, parsed, ca.key)
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }
