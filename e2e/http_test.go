//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
	"spate/internal/link"
)

var (
	transport = &http.Transport{MaxIdleConnsPerHost: 16, DisableCompression: true}
	following = &http.Client{Transport: transport, Timeout: harness.Patience}
	staying   = &http.Client{Transport: transport, Timeout: harness.Patience, CheckRedirect: stay}
)

func stay(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// answer is a whole HTTP response.
type answer struct {
	status int
	header http.Header
	body   []byte
}

// open sends a request. Headers are given as name, value, name, value...
func open(client *http.Client, method, url string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequest(method, url, nil)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	return client.Do(request)
}

func ask(client *http.Client, method, url string, headers ...string) (answer, error) {
	response, err := open(client, method, url, headers...)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, body}, err
}

// expect is ask, but fails for any other status.
func expect(status int, client *http.Client, method, url string, headers ...string) (answer, error) {
	a, err := ask(client, method, url, headers...)
	if err == nil && a.status != status {
		err = fmt.Errorf("%s %s %q: status %d, want %d: %.200q", method, url, headers, a.status, status, a.body)
	}
	return a, err
}

// expects gets url without following a redirect.
func (s site) expects(status int, url string, headers ...string) answer {
	s.t.Helper()
	a, err := expect(status, staying, http.MethodGet, url, headers...)
	s.check(err)
	return a
}

// gives checks that url leads to exactly these bytes.
func gives(url string, want []byte, headers ...string) error {
	a, err := expect(http.StatusOK, following, http.MethodGet, url, headers...)
	if err == nil && !bytes.Equal(a.body, want) {
		err = fmt.Errorf("%s gives the wrong bytes: %d of them (%.20q), want %d (%.20q)", url, len(a.body), a.body, len(want), want)
	}
	return err
}

func givesRange(url string, whole []byte, from, length int) error {
	a, err := expect(http.StatusPartialContent, following, http.MethodGet, url, "Range", fmt.Sprintf("bytes=%d-%d", from, from+length-1))
	if err == nil && !bytes.Equal(a.body, whole[from:from+length]) {
		err = fmt.Errorf("%s gives the wrong bytes from %d on", url, from)
	}
	return err
}

// serves checks, without waiting, that every running server has path.
func (s site) serves(path string, want []byte) {
	s.t.Helper()
	for _, d := range s.Daemons() {
		if d.Running() {
			s.check(gives(d.URL(path), want))
		}
	}
}

func (s site) servesTree(path string, files tree) {
	s.t.Helper()
	for file, data := range files {
		s.serves(path+"/"+file, data)
	}
}

// hidden checks that no server gives path away, or admits that it exists.
func (s site) hidden(path string) error {
	for _, d := range s.Daemons() {
		if _, err := expect(http.StatusNotFound, staying, http.MethodGet, d.URL(path)); err != nil {
			return err
		}
	}
	return nil
}

func (s site) hides(paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		s.check(s.hidden(path))
	}
}

func versioned(version uint64, path string) string { return fmt.Sprintf("-/v/%d/%s", version, path) }

func number(version uint64) string { return strconv.FormatUint(version, 10) }

func readManifest(url string) (listing link.Listing, err error) {
	a, err := expect(http.StatusOK, following, http.MethodGet, url)
	if err == nil {
		err = json.Unmarshal(a.body, &listing)
	}
	return listing, err
}

// sentTo returns the node to which a coordinator redirects a request.
func (s site) sentTo(url string, headers ...string) (*harness.Daemon, error) {
	a, err := expect(http.StatusFound, staying, http.MethodGet, url, headers...)
	if err != nil {
		return nil, err
	}
	for _, node := range s.Nodes() {
		if strings.HasPrefix(a.header.Get("Location"), node.URL("-/v/")) {
			return node, nil
		}
	}
	return nil, fmt.Errorf("%s redirects to %s, which is no node's versioned URL", url, a.header.Get("Location"))
}

// sendsOnlyTo checks that a run of requests all go to these nodes.
func (s site) sendsOnlyTo(nodes []*harness.Daemon, url string, headers ...string) error {
	for range 30 {
		node, err := s.sentTo(url, headers...)
		if err != nil {
			return err
		}
		if !slices.Contains(nodes, node) {
			return fmt.Errorf("%s %q redirects to %s", url, headers, node.Name)
		}
	}
	return nil
}

// stalled starts a download and reads none of it. The file must be too large
// for the sockets' buffers. The function returned reads it all and checks it.
func (s site) stalled(url string, want []byte) (finish func()) {
	s.t.Helper()
	response, err := open(&http.Client{Transport: transport}, http.MethodGet, url)
	s.check(err)
	s.t.Cleanup(func() { response.Body.Close() })
	return func() {
		s.t.Helper()
		got, err := io.ReadAll(response.Body)
		if err != nil || !bytes.Equal(got, want) {
			s.t.Fatalf("the running download got %d of %d bytes, or wrong ones: %v", len(got), len(want), err)
		}
	}
}

// together runs do(0) to do(n-1), with at most limit at once.
func together(n, limit int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
