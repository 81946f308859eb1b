//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"spate/e2e/harness"
)

func TestRangesAndConditionsAtEveryNode(t *testing.T) {
	s := shared(t)
	const name = "ranges/file.bin"
	data := random(name, chunkSize+mib)
	s.putFile(data, name)
	first, err := expect(http.StatusOK, following, http.MethodHead, s.URL(name))
	s.check(err)
	etag, modified := first.header.Get("ETag"), first.header.Get("Last-Modified")
	if etag == "" || modified == "" {
		t.Fatalf("the headers are %v", first.header)
	}

	for _, node := range s.Nodes() {
		url := node.URL(versioned(1, name))
		head, err := expect(http.StatusOK, staying, http.MethodHead, url)
		s.check(err)
		s.hasHeaders(head, "ETag", etag, "Last-Modified", modified, "Content-Length", strconv.Itoa(len(data)), "Accept-Ranges", "bytes")

		s.check(givesRange(url, data, 0, 1))
		s.check(givesRange(url, data, chunkSize-10, 20))
		if a := s.expects(http.StatusPartialContent, url, "Range", "bytes=-7"); !bytes.Equal(a.body, data[len(data)-7:]) {
			t.Errorf("the last 7 bytes are %x", a.body)
		}
		s.hasParts(s.expects(http.StatusPartialContent, url, "Range", "bytes=5-9,8388600-8388619"), data[5:10], data[8388600:8388620])
		past := s.expects(http.StatusRequestedRangeNotSatisfiable, url, "Range", fmt.Sprintf("bytes=%d-", len(data)))
		s.hasHeaders(past, "Content-Range", fmt.Sprintf("bytes */%d", len(data)))

		s.expects(http.StatusPartialContent, url, "Range", "bytes=1-2", "If-Range", etag)
		s.expects(http.StatusPartialContent, url, "Range", "bytes=1-2", "If-Range", modified)
		s.check(gives(url, data, "Range", "bytes=1-2", "If-Range", `"another"`))
		s.expects(http.StatusNotModified, url, "If-None-Match", etag)
		s.expects(http.StatusNotModified, url, "If-Modified-Since", modified)
		s.expects(http.StatusPreconditionFailed, url, "If-Match", `"another"`)
		s.expects(http.StatusPreconditionFailed, url, "If-Unmodified-Since", "Mon, 01 Jan 2001 00:00:00 GMT")
	}
}

// hasHeaders takes name, value, name, value...
func (s site) hasHeaders(a answer, headers ...string) {
	s.t.Helper()
	for pair := range slices.Chunk(headers, 2) {
		if got := a.header.Get(pair[0]); got != pair[1] {
			s.t.Errorf("%s is %q, want %q", pair[0], got, pair[1])
		}
	}
}

func (s site) hasParts(a answer, parts ...[]byte) {
	s.t.Helper()
	_, params, err := mime.ParseMediaType(a.header.Get("Content-Type"))
	s.check(err)
	reader := multipart.NewReader(bytes.NewReader(a.body), params["boundary"])
	for i, want := range parts {
		part, err := reader.NextPart()
		s.check(err)
		if got, err := io.ReadAll(part); err != nil || !bytes.Equal(got, want) {
			s.t.Errorf("part %d is %x, want %x: %v", i, got, want, err)
		}
	}
}

func TestContentTypesCachingAndCORS(t *testing.T) {
	s := shared(t)
	markup := []byte("<html>not to be sniffed</html>")
	s.put(s.dir(tree{"a.json": markup, "a.zip": markup, "a.png": markup, "plain": markup}), "types/site")
	node := s.Nodes()[0]

	for file, kind := range map[string]string{"a.json": "application/json", "a.zip": "application/zip", "a.png": "image/png", "plain": "application/octet-stream"} {
		a := s.expects(http.StatusOK, node.URL("-/v/1/types/site/"+file), "Origin", "http://launcher.test")
		s.mentions(a.header.Get("Content-Type"), "^"+kind)
		s.mentions(a.header.Get("Cache-Control"), "max-age=[1-9]")
		s.hasHeaders(a, "X-Content-Type-Options", "nosniff", "Access-Control-Allow-Origin", "*")
	}

	redirect := s.expects(http.StatusFound, s.URL("types/site/plain"), "Origin", "http://launcher.test")
	s.mentions(redirect.header.Get("Cache-Control"), "no-store")
	s.hasHeaders(redirect, "Access-Control-Allow-Origin", "*")

	for _, d := range []*harness.Daemon{s.Coordinators()[0], node} {
		preflight, err := expect(http.StatusNoContent, staying, http.MethodOptions, d.URL("types/site/plain"),
			"Origin", "http://launcher.test", "Access-Control-Request-Method", "GET", "Access-Control-Request-Headers", "range")
		s.check(err)
		s.mentions(preflight.header.Get("Access-Control-Allow-Headers"), `range|\*`)
		_, err = expect(http.StatusMethodNotAllowed, staying, http.MethodDelete, d.URL("types/site/plain"))
		s.check(err)
		s.expects(http.StatusOK, d.URL("-/healthz"))
		s.expects(http.StatusOK, d.URL("-/readyz"))
	}
}

func TestRedirectAndMetalinkListMirrorsAndTheDigest(t *testing.T) {
	s := shared(t)
	const name = "mirrors/a&b.bin"
	data := random(name, 2*chunkSize)
	s.putFile(data, name)

	redirect := s.expects(http.StatusFound, s.URL(name), "Accept", "*/*,application/metalink4+xml")
	sum := sha256.Sum256(data)
	s.mentions(redirect.header.Get("Digest"), "sha-256="+regexp.QuoteMeta(base64.StdEncoding.EncodeToString(sum[:])))
	mirrors := regexp.MustCompile(`<([^>]+)>; *rel="?duplicate`).FindAllStringSubmatch(strings.Join(redirect.header.Values("Link"), ","), -1)
	if len(mirrors) == 0 {
		t.Errorf("the redirect names no mirror: %v", redirect.header)
	}
	for _, mirror := range mirrors {
		s.check(gives(mirror[1], data))
	}

	var metalink struct {
		XMLName xml.Name `xml:"urn:ietf:params:xml:ns:metalink metalink"`
		Size    int      `xml:"file>size"`
		Hash    string   `xml:"file>hash"`
		URLs    []string `xml:"file>url"`
	}
	s.check(xml.Unmarshal(s.expects(http.StatusOK, s.URL("-/metalink/"+name)).body, &metalink))
	if metalink.Size != len(data) || metalink.Hash != digest(data) || len(metalink.URLs) < len(s.Nodes()) {
		t.Errorf("the Metalink says %+v", metalink)
	}
	for _, url := range metalink.URLs {
		s.check(gives(url, data))
	}
}

func TestMissIsNeverStaleAfterPutReturns(t *testing.T) {
	s := shared(t)
	for i := range 10 {
		name := fmt.Sprintf("miss/%d", i)
		s.hides(name)
		s.putFile([]byte(name), name)
		s.serves(name, []byte(name))
	}
}
