// Package chunk names and checks chunks: runs of at most 8 MiB of immutable
// bytes, the unit of transfer, storage and repair.
package chunk

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
)

// MaxSize is the size of a full chunk.
const MaxSize = 8 << 20

// ErrCorrupt means that bytes do not match the checksum they came with.
var ErrCorrupt = errors.New("checksum mismatch")

// ID is the SHA-256 of a chunk's bytes. MD5 cannot be the identity, because
// two inputs with one MD5 are easy to make.
type ID [sha256.Size]byte

// Ref is all that a receiver needs to ask for a chunk and to check it.
type Ref struct {
	ID   ID
	MD5  MD5
	Size uint32
}

// Sum describes data as a chunk.
func Sum(data []byte) Ref {
	var check MD5Writer
	check.Add(data)
	return Ref{ID: sha256.Sum256(data), MD5: check.Sum(), Size: uint32(len(data))}
}

// ParseID reads the form that String writes.
func ParseID(s string) (ID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not a chunk ID", s)
	}
	return ID(b), nil
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Short is enough of the ID for a message to an operator.
func (id ID) Short() string { return hex.EncodeToString(id[:6]) }
