package manifest

import (
	"encoding/hex"
	"errors"
)

// ParseDigest reads what Digest.String writes.
func ParseDigest(s string) (*Digest, error) {
	sum, err := hex.DecodeString(s)
	if err != nil || len(sum) != len(Digest{}) {
		return nil, errors.New("a SHA-256 is 64 hexadecimal digits")
	}
	return (*Digest)(sum), nil
}
