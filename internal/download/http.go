package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxMessage = 1 << 10 // bytes read of an answer that is not a file

// ErrUnavailable is wrapped by errors that a later run may not meet.
var ErrUnavailable = errors.New("no server delivered")

// ErrBadURL is wrapped by errors in the URL itself.
var ErrBadURL = errors.New("cannot use the URL")

// StatusError is a server's refusal.
type StatusError struct {
	Code int

	host, message string
	retryAfter    time.Duration
}

func (e *StatusError) Error() string {
	answer := fmt.Sprintf("%s answered %d %s", e.host, e.Code, http.StatusText(e.Code))
	if e.message == "" || strings.EqualFold(e.message, http.StatusText(e.Code)) {
		return answer
	}
	return answer + ": " + e.message
}

// Denied reports whether the link's signature is missing, wrong or expired.
func (e *StatusError) Denied() bool {
	return e.Code == http.StatusForbidden || e.Code == http.StatusUnauthorized
}

func (e *StatusError) temporary() bool {
	return e.Code >= 500 || e.Code == http.StatusTooManyRequests || e.Code == http.StatusRequestTimeout
}

func refusalOf(resp *http.Response) *StatusError {
	e := &StatusError{Code: resp.StatusCode, host: resp.Request.URL.Host}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxMessage))
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/plain") {
		e.message, _, _ = strings.Cut(string(body), "\n")
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.retryAfter = time.Until(at)
	}
	return e
}

// newClient speaks HTTP/1.1 only, because HTTP/2 would put all ranges on one
// TCP connection. It follows no redirect by itself.
func newClient() *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			Protocols:           &protocols,
			MaxIdleConnsPerHost: smallRequests + rangeRequests,
			IdleConnTimeout:     time.Minute,
			ReadBufferSize:      32 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// get keeps the URL, which may hold a signature, out of its errors.
func (j *Job) get(ctx context.Context, target string, header http.Header) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	req.Header = header
	req.Header.Set("User-Agent", "spate")
	resp, err := j.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	return resp, err
}

func withQuery(target, query string) string {
	if query == "" {
		return target
	}
	return target + "?" + query
}

var duplicateLink = regexp.MustCompile(`<([^>]*)>[^<]*\brel="?duplicate\b`)

// nodesOf returns the base URLs of the nodes that a redirect offers for the
// escaped path.
func nodesOf(resp *http.Response, path string) (bases []string) {
	targets := []string{resp.Header.Get("Location")}
	for _, match := range duplicateLink.FindAllStringSubmatch(strings.Join(resp.Header.Values("Link"), ","), -1) {
		targets = append(targets, match[1])
	}
	path, _ = url.PathUnescape(path)
	for _, target := range targets {
		u, err := resp.Request.URL.Parse(target)
		if err != nil || !mayFollow(resp.Request.URL, u) {
			continue
		}
		prefix, ok := strings.CutSuffix(u.Path, path)
		base := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: prefix}).String()
		if ok && !slices.Contains(bases, base) {
			bases = append(bases, base)
		}
	}
	return bases
}

// mayFollow refuses to step down from HTTPS to HTTP.
func mayFollow(from, to *url.URL) bool { return to.Scheme == "https" || to.Scheme == from.Scheme }
