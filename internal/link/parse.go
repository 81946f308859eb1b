package link

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"spate/internal/cluster"
	"spate/internal/name"
)

// Kind is what a URL asks for.
type Kind int

// The kinds of URL.
const (
	KindFile Kind = iota
	KindManifest
	KindMetalink
	KindHealth
	KindReady
)

// ErrUnknown means that a URL has none of the download port's forms.
var ErrUnknown = errors.New("not a download URL")

// Request is a URL of the download port, read.
type Request struct {
	Kind    Kind
	Path    name.Path
	Version cluster.Version // 0 for the live one
	// Signature is the query that signs the URL, escaped and without "?", or
	// empty. It opens the other URLs within its scope too.
	Signature string
}

// Parse reads u's path and query. It ignores parameters that it does not know.
func Parse(u *url.URL) (r Request, err error) {
	var query url.Values
	if u.RawQuery != "" {
		query = u.Query()
		r.Signature = signatureOf(query)
	}
	path, version, versioned := u.Path, query.Get(paramVersion), query.Has(paramVersion)
	switch {
	case path == HealthPath:
		return Request{Kind: KindHealth}, nil
	case path == ReadyPath:
		return Request{Kind: KindReady}, nil
	case strings.HasPrefix(path, manifestPrefix):
		r.Kind, path = KindManifest, path[len(manifestPrefix):]
	case strings.HasPrefix(path, metalinkPrefix):
		r.Kind, path = KindMetalink, path[len(metalinkPrefix):]
	case strings.HasPrefix(path, versionedPrefix):
		version, path, _ = strings.Cut(path[len(versionedPrefix):], "/")
		versioned = true
	case path == "" || path == "/" || strings.HasPrefix(path, "/-/"):
		return Request{}, ErrUnknown
	default:
		versioned = false
	}
	if versioned {
		n, err := strconv.ParseUint(version, 10, 64)
		if err != nil || n == 0 {
			return Request{}, fmt.Errorf("version %.40q is not a number from 1", version)
		}
		r.Version = cluster.Version(n)
	}
	if r.Path, err = name.Parse(path); err != nil {
		r.Path, err = name.Parse(withoutIdleSegments(path))
	}
	return r, err
}

// withoutIdleSegments drops empty and "." segments, which apt sends for a flat
// repository.
func withoutIdleSegments(path string) string {
	idle := func(segment string) bool { return segment == "" || segment == "." }
	return strings.Join(slices.DeleteFunc(strings.Split(path, "/"), idle), "/")
}
