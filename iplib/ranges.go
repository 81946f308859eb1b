package iplib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"
)

// leadingRange reads the range that a row starts with, from one cell or from
// two, and returns the cells after it.
func leadingRange(cells []string) (first, last netip.Addr, rest []string, err error) {
	start, second := cellAt(cells, 0), cellAt(cells, 1)
	switch {
	case strings.ContainsAny(start, "/-"):
	case second == "-" && len(cells) > 2:
		first, last, err = parseEnds(start, cells[2])
		return first, last, cells[3:], err
	case isDigits(start) && second != "", meantAsAddress(second):
		first, last, err = parseEnds(start, second)
		return first, last, cells[2:], err
	}
	first, last, err = parseRange(start)
	return first, last, cells[min(1, len(cells)):], err
}

// meantAsAddress tells a range's end, even a mistyped one, from a carrier or an ASN.
func meantAsAddress(s string) bool {
	return strings.Contains(s, ":") || strings.Contains(s, ".") && isDigits(s[:1])
}

// parseRange reads a CIDR prefix, "first-last" or a single address.
func parseRange(s string) (first, last netip.Addr, err error) {
	if strings.Contains(s, "/") {
		prefix, err := netip.ParsePrefix(s)
		if err != nil {
			return first, last, fmt.Errorf("%s is not a CIDR prefix", quote(s))
		}
		return prefix.Masked().Addr(), netipx.PrefixLastIP(prefix), nil
	}
	start, end, found := strings.Cut(s, "-")
	if !found {
		end = start
	}
	// A bare number here is more likely a count or a date than an address.
	if start, end = strings.TrimSpace(start), strings.TrimSpace(end); isDigits(start) || isDigits(end) {
		return first, last, fmt.Errorf("%s is not an IP address or range", quote(s))
	}
	return parseEnds(start, end)
}

func parseEnds(start, end string) (first, last netip.Addr, err error) {
	if first, err = parseAddr(start); err != nil {
		return first, last, err
	}
	if last, err = parseAddr(end); err == nil && isDigits(start) != isDigits(end) {
		err = fmt.Errorf("%s and %s are not the two ends of a range", quote(start), quote(end))
	}
	return first, last, err
}

// parseAddr reads an address in its usual form, or as a decimal number.
func parseAddr(s string) (netip.Addr, error) {
	const maxDigits = 39 // of 128 bits
	if s == "" {
		return netip.Addr{}, errors.New("an address is missing")
	}
	if !isDigits(s) || len(s) > maxDigits {
		if a, err := netip.ParseAddr(s); err == nil && a.Zone() == "" {
			return a, nil
		}
	} else if n, err := strconv.ParseUint(s, 10, 32); err == nil {
		var b [4]byte
		binary.BigEndian.PutUint32(b[:], uint32(n))
		return netip.AddrFrom4(b), nil
	} else if n, ok := new(big.Int).SetString(s, 10); ok && n.BitLen() <= 128 {
		return netip.AddrFrom16([16]byte(n.FillBytes(make([]byte, 16)))), nil
	}
	return netip.Addr{}, fmt.Errorf("%s is not an IP address", quote(s))
}
