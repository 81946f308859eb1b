package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/manifest"
	"spate/internal/name"
)

const (
	// cacheFor is how long a client may keep a version without asking again.
	cacheFor = 24 * time.Hour
	// shareFor bounds how long a shared cache hands a version to new clients
	// after it is removed or made private.
	shareFor = time.Minute
)

var (
	noCache      = []string{"no-cache"}
	privateCache = []string{"private, no-cache"}
	longCache    = publicCache(cacheFor)
)

// subject is a request, and the version that it may read.
type subject struct {
	link.Request
	target   catalog.Target
	manifest *manifest.Manifest
}

func (x *exchange) answer(request link.Request) {
	target, ok := x.resolve(&request)
	if !ok {
		return
	}
	s := &subject{Request: request, target: target}
	if x.sentElsewhere(s) {
		return
	}
	var err error
	if s.manifest, err = x.cfg.Content.Manifest(x.ctx, target.Version); err != nil {
		x.unavailable(err)
		return
	}
	if request.Kind == link.KindManifest {
		x.list(s)
		return
	}
	switch file := s.manifest.Find(target.Path); {
	case file == nil && len(s.manifest.Under(target.Path)) > 0:
		x.text(http.StatusNotFound, "not found: this is a directory, whose files are listed at "+link.Manifest(s.Path, s.Version))
	case file == nil:
		x.miss(x.cfg.Catalog.State())
	case request.Kind == link.KindMetalink:
		x.metalink(s, file)
	case !x.redirected(s, file):
		x.serveFile(s, file)
	}
}

// resolve finds the version that r may read, or else answers. It drops a
// signature that is not valid, so that it is not passed on.
func (x *exchange) resolve(r *link.Request) (catalog.Target, bool) {
	state := x.cfg.Catalog.State()
	var opened name.Path // the release that the signature is good for
	var refusal error
	if r.Signature != "" {
		if opened, refusal = r.Verify(state.Cluster().GetLinkKey(), x.now); refusal != nil {
			r.Signature = ""
		}
	}
	var target catalog.Target
	var ok bool
	find := func(in *catalog.State) bool {
		state = in
		target, ok = state.Resolve(r.Path, r.Version, x.now)
		ok = ok && (target.Public() || target.Release.Name == string(opened))
		return ok
	}
	// Another coordinator may have told the client of a version whose publication,
	// promotion or return is still on its way here. Every miss waits alike, or the
	// time taken would tell a private or staged version from none. A node need
	// not wait: clients are sent to it only for versions that it knows.
	if !find(state) && refusal == nil && r.Version != 0 && x.cfg.Redirector != nil && len(state.Coordinators()) > 1 {
		x.awaitFeed(find)
	}
	switch {
	case ok:
	case refusal != nil && x.ignorance(state) == nil:
		x.text(http.StatusForbidden, refusal.Error())
	default:
		x.miss(state)
	}
	return target, ok
}

func (x *exchange) awaitFeed(done func(*catalog.State) bool) {
	ctx, cancel := context.WithTimeout(x.ctx, x.timeouts.feed)
	defer cancel()
	_ = x.cfg.Catalog.Until(ctx, done)
}

func (x *exchange) miss(state *catalog.State) {
	if err := x.ignorance(state); err != nil {
		x.retryLater(http.StatusServiceUnavailable, err.Error(), time.Second)
		return
	}
	x.text(http.StatusNotFound, "not found")
}

// ignorance says why this server cannot be sure that a file does not exist. It
// may have been wiped, and still stand behind its old cluster's DNS name.
func (s *Server) ignorance(state *catalog.State) error {
	switch {
	case state.Cluster() == nil:
		return errors.New("this server has not received the catalog yet")
	case s.cfg.Redirector != nil && !state.Cluster().HadNode:
		return errors.New("this cluster has never had a node; start one with spate node --join")
	}
	return nil
}

func (s *subject) version() cluster.Version { return cluster.Version(s.target.Version.Number) }

func (s *subject) cacheControl(now time.Time) []string {
	expires := s.target.Version.ExpiresAt
	switch {
	case !s.target.Public():
		return privateCache
	case s.Version == 0:
		return noCache
	case expires != nil:
		return publicCache(min(cacheFor, expires.AsTime().Sub(now)))
	}
	return longCache
}

func publicCache(d time.Duration) []string {
	return []string{fmt.Sprintf("public, max-age=%d, s-maxage=%d, immutable", d/time.Second, min(d, shareFor)/time.Second)}
}
