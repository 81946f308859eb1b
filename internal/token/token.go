// Package token makes and reads the one string that lets its holder find a
// cluster, recognise it, and prove a right to use it.
package token

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"slices"
	"strings"

	"spate/internal/pki"
)

const (
	idLength = 10
	redacted = "[secret]"
)

// ID names a token in lists and logs. It is not secret.
type ID string

// Secret proves that its holder was given the token. It prints and marshals as
// a placeholder.
type Secret [32]byte

// Format hides the secret from every verb of package fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText hides the secret from JSON and from log/slog.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Token is a credential for one cluster. What it allows is in the catalog,
// under its ID. Only Encode reveals the secret.
type Token struct {
	Addresses []string // the coordinators' cluster ports, as host:port
	CA        pki.Fingerprint
	ID        ID
	Secret    Secret
}

// New returns a token with a random ID and secret.
func New(addresses []string, ca pki.Fingerprint) Token {
	t := Token{Addresses: slices.Clone(addresses), CA: ca, ID: ID(strings.ToLower(rand.Text()[:idLength]))}
	rand.Read(t.Secret[:])
	return t
}

// String names the token without revealing it.
func (t Token) String() string { return "token " + string(t.ID) }

// Hash returns what the catalog stores in place of the secret. It depends on
// the secret alone, which is too random to need a salt or a slow hash.
func (t Token) Hash() []byte {
	sum := sha256.Sum256(t.Secret[:])
	return sum[:]
}

// Matches reports, in constant time, whether hash is this token's.
func (t Token) Matches(hash []byte) bool { return subtle.ConstantTimeCompare(t.Hash(), hash) == 1 }
