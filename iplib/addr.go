package iplib

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"net/netip"
)

// family tells the two address spaces apart. Each is numbered from zero.
type family int

const (
	ipv4 family = iota
	ipv6
	families
)

// last is the highest address of the family.
func (f family) last() uint128 {
	if f == ipv4 {
		return uint128{lo: math.MaxUint32}
	}
	return uint128{math.MaxUint64, math.MaxUint64}
}

// uint128 is an address, or a distance between two. Arithmetic wraps around.
type uint128 struct{ hi, lo uint64 }

var one = uint128{lo: 1}

// number takes an IPv4-mapped address as IPv6: callers unmap where they mean to.
func number(a netip.Addr) (family, uint128) {
	b := a.As16()
	if a.Is4() {
		return ipv4, uint128{lo: uint64(binary.BigEndian.Uint32(b[12:]))}
	}
	return ipv6, uint128{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

func (a uint128) compare(b uint128) int {
	if a.hi != b.hi {
		return cmp.Compare(a.hi, b.hi)
	}
	return cmp.Compare(a.lo, b.lo)
}

func (a uint128) add(b uint128) uint128 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return uint128{a.hi + b.hi + carry, lo}
}

func (a uint128) sub(b uint128) uint128 {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	return uint128{a.hi - b.hi - borrow, lo}
}

func (a uint128) shiftLeft(n uint) uint128 {
	if n >= 64 {
		return uint128{hi: a.lo << (n - 64)}
	}
	return uint128{a.hi<<n | a.lo>>(64-n), a.lo << n}
}

func (a uint128) shiftRight(n uint) uint128 {
	if n >= 64 {
		return uint128{lo: a.hi >> (n - 64)}
	}
	return uint128{a.hi >> n, a.lo>>n | a.hi<<(64-n)}
}

func (a uint128) trailingZeros() uint {
	if a.lo == 0 {
		return 64 + uint(bits.TrailingZeros64(a.hi))
	}
	return uint(bits.TrailingZeros64(a.lo))
}

// big sets z to a and returns z.
func (a uint128) big(z *big.Int) *big.Int {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:8], a.hi)
	binary.BigEndian.PutUint64(b[8:], a.lo)
	return z.SetBytes(b[:])
}
