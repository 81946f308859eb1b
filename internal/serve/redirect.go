package serve

import (
	"context"
	"encoding/base64"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"spate/internal/catalog"
	"spate/internal/link"
	"spate/internal/manifest"
)

// redirectNodes is the chosen node and its duplicates: what aria2 uses at once.
const redirectNodes = 5

// Redirector chooses the nodes for a download.
type Redirector interface {
	// Choose returns base URLs with no final slash, best first. With none, the
	// coordinator serves the file. It may wait briefly for nodes to catch up.
	// The caller owns the slice.
	Choose(ctx context.Context, d Demand) []string
}

// Demand is a client's wish for a file.
type Demand struct {
	Client netip.Addr
	Secure bool // it must be sent only to HTTPS
	Remote bool // it came from another machine, so a loopback URL is of no use
	Target catalog.Target
	Bytes  int64 // what it is expected to fetch
	Nodes  int   // how many URLs are wanted at most
	// Fallbacks asks for other carriers' nodes even when its own has several.
	Fallbacks bool
}

func (x *exchange) choose(s *subject, file *manifest.File, nodes int) []string {
	if x.cfg.Redirector == nil {
		return nil
	}
	d := Demand{
		Client: x.client, Secure: x.secure, Remote: !x.peer.IsLoopback(),
		Target: s.target, Nodes: nodes, Fallbacks: s.Kind == link.KindMetalink,
	}
	if x.r.Method == http.MethodGet {
		d.Bytes = expectedBytes(x.r.Header.Get("Range"), file.Size)
	}
	return x.cfg.Redirector.Choose(x.ctx, d)
}

// expectedBytes is the length of a single closed range, or else the whole size.
func expectedBytes(ranges string, size int64) int64 {
	if from, to, ok := strings.Cut(strings.TrimPrefix(ranges, "bytes="), "-"); ok {
		first, err1 := strconv.ParseInt(from, 10, 64)
		last, err2 := strconv.ParseInt(to, 10, 64)
		if err1 == nil && err2 == nil && first <= last && last < size {
			return last - first + 1
		}
	}
	return size
}

// redirected answers 302, with the mirrors and digest of RFC 6249, if some node
// can serve the file.
func (x *exchange) redirected(s *subject, file *manifest.File) bool {
	bases := x.choose(s, file, redirectNodes)
	if len(bases) == 0 {
		return false
	}
	path, h := s.fileURL(), x.w.Header()
	location := bases[0] + path
	if duplicates := bases[1:]; len(duplicates) > 0 {
		for i, base := range duplicates {
			duplicates[i] = "<" + base + path + ">; rel=duplicate; pri=" + strconv.Itoa(i+1)
		}
		h["Link"] = duplicates // on lines of their own, which aria2 needs
	}
	setDigests(h, file.SHA256)
	x.found(location)
	return true
}

// sentElsewhere answers 302 if this node cannot get the version.
func (x *exchange) sentElsewhere(s *subject) bool {
	if x.cfg.Elsewhere == nil {
		return false
	}
	base, ok := x.cfg.Elsewhere(s.target.Version)
	if !ok || x.secure && !strings.HasPrefix(base, "https:") {
		return false
	}
	path := s.fileURL()
	switch s.Kind {
	case link.KindManifest:
		path = s.signed(link.Manifest(s.Path, s.version()), "&")
	case link.KindMetalink:
		path = s.signed(link.Metalink(s.Path, s.version()), "&")
	}
	x.found(strings.TrimSuffix(base, "/") + path)
	return true
}

func (x *exchange) found(location string) {
	h := x.w.Header()
	h["Location"], h["Cache-Control"], h["Content-Length"] = []string{location}, noStore, noBody
	x.w.WriteHeader(http.StatusFound)
}

// fileURL is the path and query that every server has for the file.
func (s *subject) fileURL() string {
	return s.signed(string(link.AppendVersioned(make([]byte, 0, 128), s.Path, s.version())), "?")
}

func (s *subject) signed(path, separator string) string {
	if s.Signature == "" {
		return path
	}
	return path + separator + s.Signature
}

func withoutQuery(url string) string {
	url, _, _ = strings.Cut(url, "?")
	return url
}

// setDigests gives the SHA-256 as RFC 3230 does, for aria2, and as RFC 9530 does.
func setDigests(h http.Header, digest manifest.Digest) {
	encoded := base64.StdEncoding.AppendEncode(make([]byte, 0, 64), digest[:])
	values := []string{"SHA-256=" + string(encoded), "sha-256=:" + string(encoded) + ":"}
	h["Digest"], h["Repr-Digest"] = values[:1:1], values[1:]
}
