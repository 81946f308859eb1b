// Package iplib says which carrier and region an IP address belongs to.
//
// [Parse] turns an operator's list or a MaxMind database into a [Source], which
// travels as the blob made by [Source.Encode]. [Build] lays sources over each
// other in a [Table], which answers lookups. Sources and tables never change, so
// any number of goroutines may share them.
package iplib

import (
	"strconv"
	"strings"
)

// Place is what is known about an address. A zero field is unknown.
type Place struct {
	Carrier Carrier
	ASN     uint32
	Region  Region
}

// On reports whether c names the place's carrier or its own autonomous system.
// Unknown matches nothing. It does not allocate.
func (p Place) On(c Carrier) bool {
	if c == p.Carrier {
		return c != ""
	}
	digits, numbered := strings.CutPrefix(string(c), asPrefix)
	if !numbered || p.ASN == 0 {
		return false
	}
	var buf [10]byte
	return digits == string(strconv.AppendUint(buf[:0], uint64(p.ASN), 10))
}
