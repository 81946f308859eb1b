package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"spate/internal/atomicfile"
	"spate/internal/chunk"
)

// Packed returns a chunk's zstd form, in buf, or nil if it does not shrink.
// The form is kept beside the chunk, so that it is made once.
func (s *Store) Packed(id chunk.ID, buf *chunk.Buffer) ([]byte, error) {
	s.packing[id[0]].Lock()
	defer s.packing[id[0]].Unlock()
	e := s.entry(id)
	if e == nil {
		return nil, fmt.Errorf("%w: %s", ErrMissing, id.Short())
	}
	s.mu.RLock()
	plain := e.Plain
	s.mu.RUnlock()
	if plain {
		return nil, nil
	}
	if file, err := readFile(s.packedPath(id), buf); err == nil && len(file) > crc32.Size {
		packed, trailer := file[:len(file)-crc32.Size], file[len(file)-crc32.Size:]
		if binary.BigEndian.Uint32(trailer) == packedCRC(id, packed) {
			return packed, nil
		}
	}
	raw := chunk.GetBuffer()
	defer chunk.PutBuffer(raw)
	if err := s.ReadAt(id, raw[:e.Ref.Size], 0); err != nil {
		return nil, err
	}
	packed := chunk.Compress(buf, raw[:e.Ref.Size])
	if packed != nil {
		s.savePacked(id, packed)
		return packed, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Plain = true
	return nil, nil
}

// savePacked writes packed and then its checksum. The file can be made again,
// so it is not synced, and is left out when there is no room for it.
func (s *Store) savePacked(id chunk.ID, packed []byte) {
	if s.Usage().Room < s.Pending()+int64(len(packed)) {
		return
	}
	f, err := s.createTemp()
	if err != nil {
		return
	}
	_, err = f.Write(packed)
	err = errors.Join(err, binary.Write(f, binary.BigEndian, packedCRC(id, packed)), f.Close())
	if err != nil || os.Rename(f.Name(), s.packedPath(id)) != nil {
		atomicfile.Discard(f)
	}
}

func packedCRC(id chunk.ID, packed []byte) uint32 {
	return crc32.Update(crc32.Checksum(id[:], castagnoli), castagnoli, packed)
}
