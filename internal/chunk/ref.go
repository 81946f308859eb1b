package chunk

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// RefSize is the length of an encoded Ref: ID, MD5, and big-endian size.
const RefSize = len(ID{}) + len(MD5{}) + 4

// EncodeRefs lays refs end to end, as manifests and messages carry them.
func EncodeRefs(refs ...Ref) []byte {
	b := make([]byte, 0, len(refs)*RefSize)
	for _, r := range refs {
		b = append(append(b, r.ID[:]...), r.MD5[:]...)
		b = binary.BigEndian.AppendUint32(b, r.Size)
	}
	return b
}

// DecodeRefs reads what EncodeRefs wrote.
func DecodeRefs(b []byte) ([]Ref, error) {
	if len(b)%RefSize != 0 {
		return nil, errors.New("chunk list is cut short")
	}
	refs := make([]Ref, len(b)/RefSize)
	for i := range refs {
		var err error
		if refs[i], err = DecodeRef(b[i*RefSize:][:RefSize]); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

// DecodeRef reads exactly one Ref.
func DecodeRef(b []byte) (Ref, error) {
	if len(b) != RefSize {
		return Ref{}, fmt.Errorf("chunk reference has %d bytes, want %d", len(b), RefSize)
	}
	r := Ref{ID: ID(b), MD5: MD5(b[len(ID{}):]), Size: binary.BigEndian.Uint32(b[RefSize-4:])}
	if r.Size == 0 || r.Size > MaxSize {
		return Ref{}, fmt.Errorf("chunk %s claims %d bytes; a chunk has 1 to %d", r.ID.Short(), r.Size, MaxSize)
	}
	return r, nil
}

// EncodeIDs lays ids end to end.
func EncodeIDs(ids ...ID) []byte {
	b := make([]byte, 0, len(ids)*len(ID{}))
	for _, id := range ids {
		b = append(b, id[:]...)
	}
	return b
}

// DecodeIDs reads what EncodeIDs wrote.
func DecodeIDs(b []byte) ([]ID, error) {
	const size = len(ID{})
	if len(b)%size != 0 {
		return nil, errors.New("chunk ID list is cut short")
	}
	ids := make([]ID, len(b)/size)
	for i := range ids {
		ids[i] = ID(b[i*size:])
	}
	return ids, nil
}
