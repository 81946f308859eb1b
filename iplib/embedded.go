package iplib

import (
	_ "embed"
	"sync"
)

// embeddedBlob and carrierByASN are written by ./gentable, from data by
// RouteViews, DB-IP and the NRO under CC BY 4.0. See data/NOTICE.
//
//go:embed data/asn.bin
var embeddedBlob []byte

// Embedded returns the built-in table of the world's ranges by ASN. It has no
// regions. The first call decodes it.
func Embedded() *Source { return embedded() }

var embedded = sync.OnceValue(func() *Source {
	s, err := Decode(embeddedBlob)
	if err != nil {
		panic("iplib: embedded table: " + err.Error())
	}
	return s
})
