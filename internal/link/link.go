// Package link writes and reads the URLs of the download port, signed ones too.
package link

import (
	"strconv"

	"spate/internal/cluster"
	"spate/internal/name"
)

// Paths that say how a server is.
const (
	HealthPath = "/-/healthz"
	ReadyPath  = "/-/readyz"
)

const (
	versionedPrefix = "/-/v/"
	manifestPrefix  = "/-/manifest/"
	metalinkPrefix  = "/-/metalink/"
	paramVersion    = "version"
)

// Live is the escaped URL path of whichever version of p is live.
func Live(p name.Path) string { return string(appendEscaped([]byte("/"), p)) }

// Versioned is the escaped URL path of p in version v.
func Versioned(p name.Path, v cluster.Version) string { return string(AppendVersioned(nil, p, v)) }

// AppendVersioned appends what Versioned returns.
func AppendVersioned(b []byte, p name.Path, v cluster.Version) []byte {
	b = strconv.AppendUint(append(b, versionedPrefix...), uint64(v), 10)
	return appendEscaped(append(b, '/'), p)
}

// Manifest is the path and query of the Listing of p. Version 0 is the live one.
func Manifest(p name.Path, v cluster.Version) string { return describing(manifestPrefix, p, v) }

// Metalink is the path and query of the Metalink document for the file p.
// Version 0 is the live one.
func Metalink(p name.Path, v cluster.Version) string { return describing(metalinkPrefix, p, v) }

func describing(prefix string, p name.Path, v cluster.Version) string {
	b := appendEscaped([]byte(prefix), p)
	if v != 0 {
		b = strconv.AppendUint(append(b, "?"+paramVersion+"="...), uint64(v), 10)
	}
	return string(b)
}

// appendEscaped escapes more than net/url does, which leaves characters such as
// + and & that shells, apt and Link headers each read in their own way.
func appendEscaped(b []byte, p name.Path) []byte {
	const hex = "0123456789ABCDEF"
	for i := range len(p) {
		switch c := p[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9',
			c == '/', c == '-', c == '.', c == '_', c == '~':
			b = append(b, c)
		default:
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return b
}
