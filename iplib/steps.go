package iplib

import "encoding/binary"

// steps is one address family of a source, packed. Each step says that from its
// address up to the next step's, a numbered place applies; place 0 is a gap, and
// is also what applies before the first step.
//
// A step is stored as its distance from the one before, then its place. Ranges
// are aligned, so the distance is a byte that counts its trailing zero bits,
// then the remaining bits as one uvarint, or as two if the byte has wideStep set.
type steps []byte

const wideStep = 0x80

// stepWriter packs steps that arrive in rising order of address.
type stepWriter struct {
	steps steps
	at    uint128
	place uint32
}

// add skips a step that changes nothing, which joins neighbouring ranges.
func (w *stepWriter) add(at uint128, place uint32) {
	if place == w.place {
		return
	}
	distance := at.sub(w.at)
	zeros := distance.trailingZeros() % 128
	distance = distance.shiftRight(zeros)
	if distance.hi == 0 {
		w.steps = append(w.steps, byte(zeros))
	} else {
		w.steps = binary.AppendUvarint(append(w.steps, byte(zeros)|wideStep), distance.hi)
	}
	w.steps = binary.AppendUvarint(w.steps, distance.lo)
	w.steps = binary.AppendUvarint(w.steps, uint64(place))
	w.at, w.place = at, place
}

// cursor walks along steps.
type cursor struct {
	reader
	place     uint64 // of the step last taken
	more      bool   // whether next and nextPlace describe a step
	next      uint128
	nextPlace uint64
}

func (s steps) cursor() cursor {
	c := cursor{reader: reader{rest: s}}
	c.advance()
	return c
}

// advance takes the next step.
func (c *cursor) advance() {
	c.place = c.nextPlace
	if c.more = len(c.rest) > 0; !c.more {
		return
	}
	head := c.rest[0]
	c.rest = c.rest[1:]
	var distance uint128
	if head&wideStep != 0 {
		distance.hi = c.uvarint()
	}
	distance.lo = c.uvarint()
	c.next = c.next.add(distance.shiftLeft(uint(head &^ wideStep)))
	c.nextPlace = c.uvarint()
}

// reader consumes packed values. Past the end it yields zeros and sets broken.
type reader struct {
	rest   []byte
	broken bool
}

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		*r = reader{broken: true}
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// field reads what appendField wrote.
func (r *reader) field() []byte {
	n := r.uvarint()
	if n > uint64(len(r.rest)) {
		*r = reader{broken: true}
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func appendField[T ~string | ~[]byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}
