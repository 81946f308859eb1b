package link

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"spate/internal/cluster"
	"spate/internal/name"
)

// The parameters of a signed link.
const (
	ParamExpires = "expires" // Unix seconds
	// ParamScope is "R.S": the first R segments of the path are the release, and
	// the first S are what the link opens. A signature can so be checked without
	// the catalog, and a refusal tells nothing of what exists.
	ParamScope     = "scope"
	ParamSignature = "sig"
)

// ErrBadSignature means that a link was altered, is used outside its scope, or
// comes from another cluster.
var ErrBadSignature = errors.New("the link's signature is not valid for this path and version")

// Sign returns the path and query of a link that opens scope, in version v of
// release, until expires. The scope is a whole path: the release or something
// in it. The link is to the file itself, or to the manifest of a directory.
func Sign(key []byte, release, scope name.Path, v cluster.Version, directory bool, expires time.Time) string {
	query := signature(key, release, scope, v, expires.Add(time.Second-1).Unix())
	if directory {
		return Manifest(scope, v) + "&" + query
	}
	return Versioned(scope, v) + "?" + query
}

// Verify checks r's signature, and returns the release that it was made for.
func (r Request) Verify(key []byte, now time.Time) (name.Path, error) {
	// Whatever is malformed gives a signature that differs from r's.
	query, _ := url.ParseQuery(r.Signature)
	expires, _ := strconv.ParseInt(query.Get(ParamExpires), 10, 64)
	releaseDepth, scopeDepth, _ := strings.Cut(query.Get(ParamScope), ".")
	release, scope := ancestor(r.Path, releaseDepth), ancestor(r.Path, scopeDepth)
	if len(key) == 0 || !hmac.Equal([]byte(r.Signature), []byte(signature(key, release, scope, r.Version, expires))) {
		return "", ErrBadSignature
	}
	if at := time.Unix(expires, 0); !now.Before(at) {
		return "", fmt.Errorf("the link expired at %s", at.UTC().Format(time.RFC3339))
	}
	return release, nil
}

func signature(key []byte, release, scope name.Path, v cluster.Version, expires int64) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "spate link 1\n%s\n%s\n%d\n%d", release, scope, v, expires) // no path has a newline
	return url.Values{
		ParamExpires:   {strconv.FormatInt(expires, 10)},
		ParamScope:     {fmt.Sprintf("%d.%d", depth(release), depth(scope))},
		ParamSignature: {base64.RawURLEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

// signatureOf picks the signature out of a query, in the form that Sign writes.
func signatureOf(query url.Values) string {
	if !query.Has(ParamSignature) {
		return ""
	}
	picked := url.Values{}
	for _, param := range []string{ParamExpires, ParamScope, ParamSignature} {
		picked.Set(param, query.Get(param))
	}
	return picked.Encode()
}

func depth(p name.Path) int { return strings.Count(string(p), "/") + 1 }

// ancestor is p cut to the given number of segments, if it has more.
func ancestor(p name.Path, segments string) name.Path {
	keep, _ := strconv.ParseUint(segments, 10, 16)
	for range depth(p) - int(keep) {
		p = p.Dir()
	}
	return p
}
