package block

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	format   = 1
	hashSize = 16

	// MaxParts is the most parts that a chunk lists. Only files of under 128
	// bytes on average reach it.
	MaxParts = 1 << 16

	// MaxEncodedSize bounds a chunk's encoded list.
	MaxEncodedSize = 1 + MaxParts*(hashSize+13)
)

// A part is stored as a varint of its block's size and these flags, then the
// varints that the flags call for, then the hash.
const (
	flagLast    = 1 << iota
	flagGap     // the number of unlisted bytes before the part follows
	flagPartial // From and Length follow
	flagBits    = iota
)

var errCutShort = errors.New("it is cut short or garbled")

// Part says that a chunk holds, at Offset, Length bytes of a block, starting
// From bytes into it. A block that straddles chunks has a part in each.
type Part struct {
	Block
	From, Length, Offset uint32
}

// End is the offset in the chunk of the byte after p.
func (p Part) End() uint32 { return p.Offset + p.Length }

// Whole reports whether p is all of its block.
func (p Part) Whole() bool { return p.Length == p.Size }

// Cut returns what of p lies between two offsets in its chunk.
func (p Part) Cut(start, end uint32) Part {
	start, end = max(p.Offset, start), min(p.End(), end)
	return Part{Block: p.Block, From: p.From + start - p.Offset, Length: end - start, Offset: start}
}

// Encode returns the stored form of a chunk's list: at most MaxParts parts, in
// order of Offset, that do not overlap.
func Encode(parts []Part) []byte {
	b := append(make([]byte, 0, 1+len(parts)*(hashSize+3)), format)
	end := uint32(0)
	for _, p := range parts {
		head, more := p.Size<<flagBits, make([]uint32, 0, 3)
		if p.Last {
			head |= flagLast
		}
		if p.Offset != end {
			head, more = head|flagGap, append(more, p.Offset-end)
		}
		if !p.Whole() {
			head, more = head|flagPartial, append(more, p.From, p.Length)
		}
		b = binary.AppendUvarint(b, uint64(head))
		for _, n := range more {
			b = binary.AppendUvarint(b, uint64(n))
		}
		hash := p.Hash.Bytes()
		b, end = append(b, hash[:]...), p.End()
	}
	return b
}

// Decode reads the list of a chunk of chunkSize bytes. No bytes at all are an
// empty list.
func Decode(b []byte, chunkSize uint32) ([]Part, error) {
	if len(b) == 0 {
		return nil, nil
	}
	if b[0] != format {
		return nil, fmt.Errorf("block list has format %d, and this version of Spate reads format %d", b[0], format)
	}
	d := decoder{rest: b[1:], room: chunkSize}
	parts := make([]Part, 0, min(len(b)/(hashSize+1), MaxParts))
	for len(d.rest) > 0 {
		if len(parts) == MaxParts {
			return nil, fmt.Errorf("block list has more than %d parts", MaxParts)
		}
		p, err := d.part()
		if err != nil {
			return nil, fmt.Errorf("bad block list: %w", err)
		}
		parts = append(parts, p)
	}
	return parts, nil
}

type decoder struct {
	rest      []byte
	end, room uint32 // the chunk's bytes up to the end of the last part, and in all
}

func (d *decoder) part() (Part, error) {
	head := d.number()
	p := Part{Block: Block{Size: head >> flagBits, Last: head&flagLast != 0}, Length: head >> flagBits, Offset: d.end}
	if head&flagGap != 0 {
		p.Offset += d.number()
	}
	if head&flagPartial != 0 {
		p.From, p.Length = d.number(), d.number()
	}
	switch {
	case len(d.rest) < hashSize:
		return Part{}, errCutShort
	case p.Size > MaxSize || p.Length == 0 || p.From+p.Length > p.Size:
		return Part{}, errors.New("a part has an impossible size")
	case p.End() > d.room:
		return Part{}, errors.New("a part lies outside its chunk")
	}
	p.Hash = Hash{Hi: binary.BigEndian.Uint64(d.rest), Lo: binary.BigEndian.Uint64(d.rest[8:])}
	d.rest, d.end = d.rest[hashSize:], p.End()
	return p, nil
}

// number reads a varint small enough that sums of a few cannot overflow. After
// a bad one, nothing is left to read.
func (d *decoder) number() uint32 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n >= 1<<28 {
		d.rest = nil
		return 0
	}
	d.rest = d.rest[size:]
	return uint32(n)
}
