package iplib

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/klauspost/compress/zstd"
)

// Limits on one source.
const (
	MaxFileSize = 512 << 20 // bytes given to Parse
	MaxRanges   = 4_000_000 // after neighbours that agree are joined

	maxEntries = 16_000_000 // lines or networks read
	maxPlaces  = 1_000_000
	maxPayload = 64 << 20
)

// A blob is blobMagic, a byte of blobVersion, then the payload as a zstd frame.
// The payload is the number of places; each one's ASN, carrier and region; then
// the steps of IPv4 and of IPv6. A place with an ASN and no carrier gets the
// ASN's carrier when it is loaded.
const (
	blobMagic   = "SPIP"
	blobVersion = 1
)

var (
	errDamaged  = errors.New("the IP data is damaged")
	errTooLarge = fmt.Errorf("one import may hold %d ranges and %d different places, in %d MiB once packed: split it",
		MaxRanges, maxPlaces, maxPayload>>20)
)

// Source is one import: disjoint address ranges, each with a [Place]. The ranges
// stay packed in memory, at a few bytes each.
type Source struct {
	payload   []byte
	places    []Place // places[0] is unknown
	steps     [families]steps
	stepCount [families]int
	ranges    int
}

// Len returns the number of ranges.
func (s *Source) Len() int { return s.ranges }

// Encode returns the source as a compressed, checksummed blob for [Decode].
func (s *Source) Encode() []byte {
	enc, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		panic(err) // only a wrong option can cause it
	}
	return enc.EncodeAll(s.payload, append([]byte(blobMagic), blobVersion))
}

// Decode checks and loads a blob made by [Source.Encode]. It keeps no reference to b.
func Decode(b []byte) (*Source, error) {
	b, ok := bytes.CutPrefix(b, []byte(blobMagic))
	if !ok || len(b) == 0 {
		return nil, errors.New("not Spate's IP data")
	}
	if b[0] != blobVersion {
		return nil, fmt.Errorf("the IP data has format %d and this program reads format %d: upgrade Spate", b[0], blobVersion)
	}
	dec, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxPayload))
	if err != nil {
		return nil, err
	}
	defer dec.Close()
	payload, err := dec.DecodeAll(b[1:], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return load(payload)
}

func pack(places []Place, s [families]steps) []byte {
	b := binary.AppendUvarint(nil, uint64(len(places)))
	for _, p := range places {
		b = binary.AppendUvarint(b, uint64(p.ASN))
		b = appendField(appendField(b, p.Carrier), p.Region)
	}
	return appendField(appendField(b, s[ipv4]), s[ipv6])
}

// load is the only way to make a Source, so the rest of the package can trust one.
func load(payload []byte) (*Source, error) {
	r := reader{rest: payload}
	count := r.uvarint()
	if count > maxPlaces || len(payload) > maxPayload {
		return nil, errTooLarge
	}
	if count > uint64(len(r.rest)) {
		return nil, errDamaged
	}
	s := &Source{payload: payload, places: make([]Place, count+1)}
	for i := range count {
		var ok bool
		if s.places[i+1], ok = loadPlace(&r); !ok {
			return nil, errDamaged
		}
	}
	for f := range families {
		if s.steps[f] = r.field(); !s.countSteps(f) {
			return nil, errDamaged
		}
	}
	if r.broken || len(r.rest) > 0 {
		return nil, errDamaged
	}
	if s.ranges > MaxRanges {
		return nil, errTooLarge
	}
	return s, nil
}

func loadPlace(r *reader) (p Place, ok bool) {
	asn := r.uvarint()
	p = Place{ASN: uint32(asn), Carrier: Carrier(r.field()), Region: Region(r.field())}
	ok = asn <= math.MaxUint32 && p != Place{} && wellFormedCarrier(string(p.Carrier)) &&
		(p.Region == "" || regionCode.MatchString(string(p.Region)))
	if p.Carrier == "" && p.ASN != 0 {
		if p.Carrier = carrierByASN[p.ASN]; p.Carrier == "" {
			p.Carrier = asCarrier(p.ASN)
		}
	}
	return p, ok
}

// countSteps reports whether the steps rise, stay inside their family, and each
// change to a place that exists.
func (s *Source) countSteps(f family) bool {
	var previous uint128
	c := s.steps[f].cursor()
	for ; c.more; c.advance() {
		rises := s.stepCount[f] == 0 || previous.less(c.next)
		if !rises || f.last().less(c.next) || c.nextPlace == c.place || c.nextPlace >= uint64(len(s.places)) {
			return false
		}
		previous = c.next
		s.stepCount[f]++
		if c.nextPlace != 0 {
			s.ranges++
		}
	}
	return !c.broken
}
