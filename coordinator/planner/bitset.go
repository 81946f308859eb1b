package planner

import (
	"iter"
	"math/bits"
)

// bitset is a set of small numbers. It grows as needed.
type bitset []uint64

func (b bitset) has(i int) bool { return i>>6 < len(b) && b[i>>6]&(1<<(i&63)) != 0 }

// add reports whether i is new.
func (b *bitset) add(i int) bool {
	if b.has(i) {
		return false
	}
	*b = reaching(*b, i>>6)
	(*b)[i>>6] |= 1 << (i & 63)
	return true
}

// remove reports whether i was there.
func (b bitset) remove(i int) bool {
	if !b.has(i) {
		return false
	}
	b[i>>6] &^= 1 << (i & 63)
	return true
}

// next returns the least member that is at least from, or -1.
func (b bitset) next(from int) int {
	mask := ^uint64(0) << (from & 63)
	for w := from >> 6; w < len(b); w++ {
		if word := b[w] & mask; word != 0 {
			return w<<6 + bits.TrailingZeros64(word)
		}
		mask = ^uint64(0)
	}
	return -1
}

func (b bitset) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := b.next(0); i >= 0 && yield(i); {
			i = b.next(i + 1)
		}
	}
}

// reaching pads s with zeros until i is an index of it.
func reaching[S ~[]T, T any](s S, i int) S {
	if i < len(s) {
		return s
	}
	return append(s, make(S, i+1-len(s))...)
}
