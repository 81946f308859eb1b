package serve

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/manifest"
	"spate/internal/name"
)

const (
	// feedWait is how long a request for a version that may be on its way waits.
	feedWait = 500 * time.Millisecond
	// cacheFor bounds how long a cache can serve a version after its removal.
	cacheFor = 24 * time.Hour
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
	find := func() (catalog.Target, bool) {
		target, found := state.Resolve(r.Path, r.Version, x.now)
		return target, found && (target.Public() || target.Release.Name == string(opened))
	}
	target, ok := find()
	if !ok && refusal == nil && mayArrive(state, *r) {
		state = x.awaitFeed(*r)
		target, ok = find()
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

// mayArrive reports whether r names a version newer than state knows. Without a
// signature a private release counts as unknown, or the wait would give it away.
func mayArrive(state *catalog.State, r link.Request) bool {
	if r.Version == 0 {
		return false
	}
	for at := range r.Path.Lineage() {
		release := state.Release(at)
		if release != nil && (!release.Private || r.Signature != "") && cluster.Version(release.LastNumber) >= r.Version {
			return false
		}
	}
	return true
}

func (x *exchange) awaitFeed(r link.Request) *catalog.State {
	ctx, cancel := context.WithTimeout(x.ctx, feedWait)
	defer cancel()
	_ = x.cfg.Catalog.Until(ctx, func(state *catalog.State) bool { return !mayArrive(state, r) })
	return x.cfg.Catalog.State()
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
	return []string{"public, max-age=" + strconv.Itoa(int(d/time.Second)) + ", immutable"}
}
