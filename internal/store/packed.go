package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"spate/internal/atomicfile"
	"spate/internal/chunk"
)

// Packed is a chunk's zstd form, open for reading.
type Packed struct {
	*io.SectionReader
	io.Closer
}

// OpenPacked returns a chunk's zstd form, or nil if it does not shrink or
// there is no room for it. The form is kept beside the chunk, so that it is
// made once.
func (s *Store) OpenPacked(id chunk.ID) (*Packed, error) {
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
	if p := s.openPacked(id); p != nil {
		return p, nil
	}
	raw, buf := chunk.GetBuffer(), chunk.GetBuffer()
	defer chunk.PutBuffer(raw)
	defer chunk.PutBuffer(buf)
	if err := s.ReadAt(id, raw[:e.Ref.Size], 0); err != nil {
		return nil, err
	}
	if packed := chunk.Compress(buf, raw[:e.Ref.Size]); packed != nil {
		s.savePacked(id, packed)
		return s.openPacked(id), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Plain = true
	return nil, nil
}

// openPacked returns nil unless the file is there and passes its checksum.
func (s *Store) openPacked(id chunk.ID) *Packed {
	f, err := os.Open(s.packedPath(id))
	if err != nil {
		return nil
	}
	var want uint32
	sum := crc32.New(castagnoli)
	sum.Write(id[:])
	if binary.Read(f, binary.BigEndian, &want) == nil {
		size, err := io.Copy(sum, f)
		if err == nil && size > 0 && sum.Sum32() == want {
			return &Packed{io.NewSectionReader(f, crc32.Size, size), f}
		}
	}
	_ = f.Close()
	return nil
}

// savePacked writes a checksum and then packed. The file can be made again,
// so it is not synced, and is left out when there is no room for it.
func (s *Store) savePacked(id chunk.ID, packed []byte) {
	if s.Usage().Room < s.Pending()+int64(len(packed)) {
		return
	}
	f, err := s.createTemp()
	if err != nil {
		return
	}
	sumErr := binary.Write(f, binary.BigEndian, crc32.Update(crc32.Checksum(id[:], castagnoli), castagnoli, packed))
	_, err = f.Write(packed)
	if errors.Join(sumErr, err, f.Close()) != nil || os.Rename(f.Name(), s.packedPath(id)) != nil {
		atomicfile.Discard(f)
	}
}
