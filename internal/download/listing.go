package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/name"
	"spate/internal/wire"
)

const (
	maxListing    = 4 << 30 // bytes of JSON
	maxFileSize   = 1 << 45
	listAttempts  = 6
	listRedirects = 5
)

func parseURL(raw string) (base string, r link.Request, err error) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", r, errors.New("it must start with http:// or https:// and a host")
	}
	if r, err = link.Parse(u); errors.Is(err, link.ErrUnknown) || err == nil && r.Path == "" {
		err = errors.New("it names no file or tree")
	}
	return u.Scheme + "://" + u.Host, r, err
}

// list fills in the Job from the one listing that it reads.
func (j *Job) list(ctx context.Context, raw string, opts Options) error {
	base, r, err := parseURL(raw)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadURL, err)
	}
	if opts.Version != 0 && r.Version != 0 && opts.Version != r.Version {
		return fmt.Errorf("%w: it is for version %d, not %d", ErrBadURL, r.Version, opts.Version)
	}
	version := cmp.Or(r.Version, opts.Version)
	target := base + link.Manifest(r.Path, version)
	if version != 0 && r.Signature != "" { // A signature is always for one version.
		target += "&" + r.Signature
	}
	listing, base, err := j.readListing(ctx, target)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	j.Path, j.Version, j.Tree = r.Path, cluster.Version(listing.Version), listing.Tree
	if err := j.adopt(listing, version); err != nil {
		return fmt.Errorf("the listing of %s is not valid: %w", r.Path, err)
	}
	j.servers = newServers(base, j.timing)
	j.grant = &grant{query: r.Signature, version: j.Version, sign: opts.Renew}
	return nil
}

// readListing also returns the base URL of the server that gave it. It gives up
// within seconds, since the URL may simply be mistyped.
func (j *Job) readListing(ctx context.Context, target string) (*link.Listing, string, error) {
	for attempt := 0; ; attempt++ {
		listing, base, err := j.requestListing(ctx, target, listRedirects)
		if f, ok := errors.AsType[fatal](err); ok {
			return nil, "", f.error
		}
		wait := wire.Backoff(attempt)
		if refusal, ok := errors.AsType[*StatusError](err); ok {
			if !refusal.temporary() {
				return nil, "", err
			}
			wait = max(wait, refusal.retryAfter)
		}
		switch {
		case err == nil:
			return listing, base, nil
		case attempt+1 == listAttempts || wait > j.timing.patience:
			return nil, "", fmt.Errorf("%w its listing: %w", ErrUnavailable, err)
		}
		if err := wire.Sleep(ctx, wait); err != nil {
			return nil, "", err
		}
	}
}

func (j *Job) requestListing(ctx context.Context, target string, redirects int) (*link.Listing, string, error) {
	watched, alive, stop := j.watch(ctx, nil)
	defer stop()
	resp, err := j.get(watched, target, http.Header{})
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return nil, "", fatal{err}
	} else if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	at := resp.Request.URL
	if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 && redirects > 0 && mayFollow(at, next) {
		return j.requestListing(ctx, next.String(), redirects-1)
	}
	if resp.StatusCode != http.StatusOK {
		return nil, "", refusalOf(resp)
	}
	data, err := io.ReadAll(io.TeeReader(io.LimitReader(resp.Body, maxListing), pulse(alive)))
	if err != nil {
		return nil, "", err
	}
	var listing link.Listing
	if err := json.Unmarshal(data, &listing); err != nil {
		return nil, "", fatal{fmt.Errorf("%s did not answer with a Spate listing: %w", at.Host, err)}
	}
	return &listing, at.Scheme + "://" + at.Host, nil
}

// pulse is a writer that only tells of each write.
type pulse func()

func (p pulse) Write(b []byte) (int, error) {
	p()
	return len(b), nil
}

// adopt takes a listing's files, trusting none of it. Its URLs are not used.
func (j *Job) adopt(listing *link.Listing, wanted cluster.Version) error {
	switch {
	case j.Version == 0 || wanted != 0 && j.Version != wanted:
		return fmt.Errorf("it is of version %d", j.Version)
	case !j.Tree && len(listing.Files) != 1:
		return fmt.Errorf("it has %d entries for one file", len(listing.Files))
	}
	j.files = make([]file, len(listing.Files))
	seen := make(map[name.Path]bool, len(listing.Files))
	for i, listed := range listing.Files {
		f := &j.files[i]
		f.size, f.executable = listed.Size, listed.Executable
		if j.Tree {
			f.rel = name.Path(listed.Path)
			if err := f.rel.Check(); err != nil {
				return err
			}
		}
		sum, err := hex.DecodeString(listed.SHA256)
		switch {
		case err != nil || len(sum) != len(f.sum):
			return fmt.Errorf("%q has no SHA-256", listed.Path)
		case f.size < 0 || f.size > maxFileSize:
			return fmt.Errorf("%q has a size of %d", listed.Path, f.size)
		case seen[f.rel]:
			return fmt.Errorf("%q is in it twice", listed.Path)
		}
		copy(f.sum[:], sum)
		seen[f.rel] = true
		j.Size += f.size
	}
	return nil
}

func (j *Job) pathOf(f *file) string { return link.Versioned(j.Path.Join(f.rel), j.Version) }

// grant is the signature that requests carry, if any.
type grant struct {
	version cluster.Version
	sign    func(context.Context, cluster.Version) (string, error)

	mu    sync.Mutex
	query string
}

func (g *grant) current() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.query
}

// renew reports whether there is a signature other than the refused one.
// Requests that are refused together cause one signing.
func (g *grant) renew(ctx context.Context, refused string) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.query == refused && g.sign != nil {
		signed, err := g.sign(ctx, g.version)
		if err != nil {
			return false, fmt.Errorf("sign the link again: %w", err)
		}
		_, r, err := parseURL(signed)
		if err != nil {
			return false, err
		}
		g.query = r.Signature
	}
	return g.query != refused, nil
}
