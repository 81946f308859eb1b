package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"spate/internal/cluster"
)

const (
	bundleVersion = "1"
	stampBlock    = "SPATE"
	keyBlock      = "EC PRIVATE KEY"
	certBlock     = "CERTIFICATE"
)

// A bundle is the stored form of a CA or an identity: PEM blocks for a version
// stamp, a key, and the key's chain from the leaf up. One file holds them all
// so that they are replaced together.
type bundle struct {
	id    cluster.MemberID // empty for a CA
	role  cluster.Role     // empty for a CA
	key   *ecdsa.PrivateKey
	certs []*x509.Certificate
}

func (b bundle) marshal() []byte {
	headers := map[string]string{"Version": bundleVersion}
	if b.id != "" {
		headers["Member"], headers["Role"] = string(b.id), string(b.role)
	}
	key, _ := x509.MarshalECPrivateKey(b.key) // It fails only for unnamed curves.
	out := pem.EncodeToMemory(&pem.Block{Type: stampBlock, Headers: headers})
	out = append(out, pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: key})...)
	for _, cert := range b.certs {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: certBlock, Bytes: cert.Raw})...)
	}
	return out
}

func parseBundle(data []byte) (bundle, error) {
	stamp, data := pem.Decode(data)
	if stamp == nil || stamp.Type != stampBlock {
		return bundle{}, errors.New("it is damaged: the version stamp is missing")
	}
	if v := stamp.Headers["Version"]; v != bundleVersion {
		return bundle{}, fmt.Errorf("it has format %q, but this program reads format %s: use a newer spate", v, bundleVersion)
	}
	block, data := pem.Decode(data)
	if block == nil || block.Type != keyBlock {
		return bundle{}, errors.New("it is damaged: the key is missing")
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil {
		return bundle{}, fmt.Errorf("it is damaged: %w", err)
	}
	b := bundle{id: cluster.MemberID(stamp.Headers["Member"]), role: cluster.Role(stamp.Headers["Role"]), key: key}
	for len(bytes.TrimSpace(data)) > 0 {
		if block, data = pem.Decode(data); block == nil {
			return bundle{}, errors.New("it is damaged: a certificate is cut short")
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return bundle{}, fmt.Errorf("it is damaged: %w", err)
		}
		b.certs = append(b.certs, cert)
	}
	return b, nil
}
