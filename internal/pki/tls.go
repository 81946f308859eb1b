package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"spate/internal/cluster"
)

var (
	// ErrOtherCluster is wrapped by a handshake's error when the two sides have
	// different CAs.
	ErrOtherCluster = errors.New("the server belongs to another cluster")

	// ErrNoCertificate says that a client has at most a token.
	ErrNoCertificate = errors.New("the client has no certificate")

	errNotEnrolled = errors.New("this daemon has not joined a cluster yet")
)

// Peer is the member at the other end of a connection.
type Peer struct {
	ID   cluster.MemberID
	Role cluster.Role
	// Expired marks a certificate that is genuine but out of date. It entitles
	// its holder to ask for a new one, and to nothing else.
	Expired bool
}

// ServerConfig asks clients for a certificate without demanding one, because
// users and joiners have only a token. A certificate that is sent must be this
// cluster's, but may have expired.
func (i *Identity) ServerConfig() *tls.Config {
	cfg := baseConfig()
	cfg.ClientAuth = tls.RequestClientCert
	cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return i.certificate() }
	cfg.VerifyConnection = func(cs tls.ConnectionState) error {
		if _, err := i.PeerOf(cs); !errors.Is(err, ErrNoCertificate) {
			return err
		}
		return nil
	}
	return cfg
}

// ClientConfig is for mutual TLS with the unexpired member want. An empty
// want.ID or want.Role matches any.
func (i *Identity) ClientConfig(want Peer) *tls.Config {
	cfg := clientConfig(i.PeerOf, want)
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return i.certificate() }
	return cfg
}

// PinnedConfig is for holders of a token. The handshake succeeds only with a
// coordinator of the cluster ca, so the secret is never sent to anyone else.
func PinnedConfig(ca Fingerprint) *tls.Config {
	identify := func(cs tls.ConnectionState) (Peer, error) { return verify(cs.PeerCertificates, ca) }
	return clientConfig(identify, Peer{Role: cluster.Coordinator})
}

// PeerOf says which member of this cluster is at the other end of a handshake.
func (i *Identity) PeerOf(cs tls.ConnectionState) (Peer, error) {
	if !i.Enrolled() {
		return Peer{}, errNotEnrolled
	}
	return verify(cs.PeerCertificates, i.Fingerprint())
}

func (i *Identity) certificate() (*tls.Certificate, error) {
	e := i.enrolment.Load()
	if e == nil {
		return nil, errNotEnrolled
	}
	return &tls.Certificate{Certificate: [][]byte{e.leaf.Raw, e.ca.Raw}, PrivateKey: i.key, Leaf: e.leaf}, nil
}

func baseConfig() *tls.Config {
	// Without resumption, every connection shows a current certificate.
	return &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true}
}

func clientConfig(identify func(tls.ConnectionState) (Peer, error), want Peer) *tls.Config {
	cfg := baseConfig()
	cfg.InsecureSkipVerify = true // The stock check wants a host name; VerifyConnection replaces it.
	cfg.VerifyConnection = func(cs tls.ConnectionState) error {
		got, err := identify(cs)
		switch {
		case err != nil:
			return err
		case got.Expired:
			return fmt.Errorf("the certificate of %s %s has expired: check the clocks of both machines", got.Role, got.ID)
		case want.Role != "" && got.Role != want.Role:
			return fmt.Errorf("the server is a %s, not a %s", got.Role, want.Role)
		case want.ID != "" && got.ID != want.ID:
			return fmt.Errorf("the server is member %s, not %s", got.ID, want.ID)
		}
		return nil
	}
	return cfg
}

// verify checks a chain of a leaf and its CA against the CA's hash.
func verify(chain []*x509.Certificate, ca Fingerprint) (Peer, error) {
	if len(chain) == 0 {
		return Peer{}, ErrNoCertificate
	}
	if len(chain) != 2 || fingerprintOf(chain[1]) != ca {
		return Peer{}, fmt.Errorf("%w (the two sides have different CAs)", ErrOtherCluster)
	}
	leaf, now := chain[0], time.Now()
	peer, err := memberOf(leaf, chain[1])
	if err != nil {
		return Peer{}, err
	}
	if now.Before(leaf.NotBefore) {
		return Peer{}, fmt.Errorf("the certificate of %s %s is not valid yet: check the clocks of both machines", peer.Role, peer.ID)
	}
	peer.Expired = now.After(leaf.NotAfter)
	return peer, nil
}

// memberOf returns the member that leaf names, if ca signed it. The CA signs
// only itself and what Issue makes, so there is no longer path to search for.
func memberOf(leaf, ca *x509.Certificate) (Peer, error) {
	if err := leaf.CheckSignatureFrom(ca); err != nil {
		return Peer{}, fmt.Errorf("the certificate is not signed by the cluster's CA: %w", err)
	}
	roles := leaf.Subject.OrganizationalUnit
	if len(roles) != 1 || !cluster.Role(roles[0]).Joins() {
		return Peer{}, errors.New("the certificate names no member")
	}
	return Peer{ID: cluster.MemberID(leaf.Subject.CommonName), Role: cluster.Role(roles[0])}, nil
}
