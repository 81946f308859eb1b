package token

import (
	"errors"

	"spate/internal/pki"
)

// ParseRelayed is Parse for a coordinator, at address in the cluster ca, that
// will call the API for the token's holder. It drops the token's own addresses:
// a stranger writes them, and must not choose what the coordinator dials.
func ParseRelayed(encoded, address string, ca pki.Fingerprint) (Token, error) {
	t, err := Parse(encoded)
	if err != nil {
		return Token{}, err
	}
	if t.CA != ca {
		return Token{}, errors.New("this token is for another cluster")
	}
	t.Addresses = []string{address}
	return t, nil
}
