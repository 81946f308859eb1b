package token

import (
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"

	"spate/internal/pki"
)

// After the prefix comes the lower-case base32 of the CA's hash, the secret,
// the ID and the addresses separated by spaces, and a CRC-32 of all that.
const (
	prefix    = "spate1_"
	keysSize  = len(pki.Fingerprint{}) + len(Secret{})
	maxLength = 8 << 10
)

var (
	alphabet   = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	anyVersion = regexp.MustCompile(`^spate[1-9][0-9]*_`)

	// No error quotes the input, most of which may be a valid secret.
	errEmpty    = errors.New("the token is empty")
	errTooLong  = errors.New("the token is too long to be a Spate token")
	errNotToken = errors.New("this is not a Spate token: one starts with " + prefix)
	errNewer    = errors.New("the token was made by a newer version of Spate: upgrade this program")
	errDamaged  = errors.New("the token is cut short or mistyped: copy it again, whole")
)

// Encode returns the token, secret included, as one word that needs no quoting
// and that a double click selects.
func (t Token) Encode() string {
	words := strings.Join(append([]string{string(t.ID)}, t.Addresses...), " ")
	body := slices.Concat(t.CA[:], t.Secret[:], []byte(words))
	return prefix + alphabet.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

// Parse reads what Encode wrote, ignoring white space around it.
func Parse(s string) (Token, error) {
	s = strings.TrimSpace(s)
	switch {
	case s == "":
		return Token{}, errEmpty
	case len(s) > maxLength:
		return Token{}, errTooLong
	case !anyVersion.MatchString(s):
		return Token{}, errNotToken
	case !strings.HasPrefix(s, prefix):
		return Token{}, errNewer
	}
	raw, err := alphabet.DecodeString(s[len(prefix):])
	if err != nil || len(raw) < keysSize+crc32.Size {
		return Token{}, errDamaged
	}
	words := strings.Fields(string(raw[keysSize : len(raw)-crc32.Size]))
	if len(words) == 0 {
		return Token{}, errDamaged
	}
	t := Token{CA: pki.Fingerprint(raw), Secret: Secret(raw[len(pki.Fingerprint{}):]), ID: ID(words[0]), Addresses: words[1:]}
	// Encoding again checks the CRC, and the spare bits of the last letter too.
	if t.Encode() != s {
		return Token{}, errDamaged
	}
	return t, nil
}
