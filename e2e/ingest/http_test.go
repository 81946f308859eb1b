//go:build linux

package ingest

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/internal/token"
)

type receipt struct {
	Release, SHA256, URL string
	Version              int
	Reused               int
}

func (s site) put(path string, args ...string) (r receipt) {
	s.t.Helper()
	harness.Check(s.t, json.Unmarshal([]byte(s.ok(s.curl(path, args...))), &r))
	return r
}

func TestCurlPublishesAndReuses(t *testing.T) {
	s := shared(t)
	data := random("curl", 9*mib)
	sum := fmt.Sprintf("%x", sha256.Sum256(data))
	s.write("客户端 1.zip", data)
	if r := s.put("curl/", "-T", "客户端 1.zip"); r.Version != 1 || r.SHA256 != sum || !strings.HasSuffix(r.URL, harness.EscapePath("curl/客户端 1.zip")) {
		t.Errorf("the receipt is %+v", r)
	}
	s.serves("curl/客户端 1.zip", data)

	data = slices.Concat([]byte("shifted"), data)
	piped := s.curl("curl/next.zip", "-T", "-")
	piped.Stdin = bytes.NewReader(data)
	var r receipt
	harness.Check(t, json.Unmarshal([]byte(s.ok(piped)), &r))
	if r.Reused < 8*mib {
		t.Errorf("only %d bytes of the neighbour were reused", r.Reused)
	}
	s.serves("curl/next.zip", data)

	// Both go over one connection.
	s.write("empty", nil)
	s.write("small", []byte("small"))
	s.ok(s.curl("curl/", "-T", "{empty,small}"))
	s.serves("curl/empty", nil)
	s.serves("curl/small", []byte("small"))

	if r := s.put("curl-secret/a?privacy=private&expire=1h&base=curl/next.zip&sha256="+sum, "-T", "客户端 1.zip"); r.URL != "" || r.Reused < 8*mib {
		t.Errorf("the receipt of a private upload with a base is %+v", r)
	}
	s.hides("curl-secret/a")
}

func TestCurlIsToldWhyItIsRefused(t *testing.T) {
	s := shared(t)
	s.write("f", random("refused", 2*mib))
	s.put("refused/file", "-T", "f")
	limited, stranger := s.as("publisher", "--prefix", "refused/mine/"), s
	stranger.token = "guess"
	s.fails(stranger.curl("refused/a", "-T", "f"), "401")
	s.fails(s.as("node").curl("refused/a", "-T", "f"), "wrong role")
	s.fails(limited.curl("refused/a", "-T", "f"), "limited to refused/mine/")
	s.fails(s.curl("refused/file/a", "-T", "f"), "nothing can go under it")
	s.fails(s.curl("-/a", "-T", "f"), "reserved")
	s.fails(s.curl("refused/a%0Ab", "-T", "f"), "control character")
	s.fails(s.curl("refused/a/", "-X", "PUT", "-d", "x"), "names no file")
	s.fails(s.curl("refused/a", "-X", "PUT"), "Content-Length")
	s.fails(s.curl("refused/a", "-T", "f", "-C", "100"), "Content-Range")
	s.fails(s.curl("refused/a", "-T", "f", "-H", "Content-Encoding: gzip"), "Content-Encoding")
	s.fails(s.curl("refused/a?privat", "-T", "f"), `"privat"`)
	s.fails(s.curl("refused/a?sha256="+strings.Repeat("0", 64), "-T", "f"), "nothing was published")
	s.hides("refused/a")
	// The refusal comes in place of 100 Continue.
	s.fails(limited.curl("refused/a", "-T", "f", "--expect100-timeout", "60", "-w", "sent %{size_upload}."), "sent 0.")
	limited.put("refused/mine/a", "-T", "f")
}

func TestAddressesInATokenAreNotDialled(t *testing.T) {
	s := shared(t)
	forged, err := token.Parse(s.token)
	harness.Check(t, err)
	bait, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	defer bait.Close()
	forged.Addresses = []string{bait.Addr().String()} // It never answers.
	s.token = forged.Encode()
	s.put("forged/a", "-T", s.write("f", []byte("f")))
}

func TestAShortBodyIsNotPublished(t *testing.T) {
	s := shared(t)
	for name, rest := range map[string]string{
		"short/sized":   "Content-Length: 10\r\n\r\n12345",
		"short/chunked": "Transfer-Encoding: chunked\r\n\r\n5\r\n12345\r\n",
	} {
		conn, err := net.Dial("tcp", s.door.AdminAddress())
		harness.Check(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "PUT /upload/%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", name, s.token, rest)
		harness.Check(t, conn.(*net.TCPConn).CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		harness.Check(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusBadRequest {
			t.Errorf("%s: %s", name, response.Status)
		}
		s.brokeOff(name)
	}
	p, _ := s.midway(s.curl("short/killed", "-T", "-"), "short/killed")
	p.Kill()
	s.brokeOff("short/killed")
	if r := s.put("short/killed", "-T", s.write("f", random("short/killed", 10*mib))); r.Reused < 7*mib {
		t.Errorf("the second try reused only %d bytes", r.Reused)
	}
}

func TestRevokingEndsARunningUpload(t *testing.T) {
	s := shared(t).as("publisher")
	parsed, err := token.Parse(s.token)
	harness.Check(t, err)
	idle := s.dial().login()
	p, _ := s.midway(s.curl("revoked/a", "-T", "-"), "revoked/a")
	defer p.Kill()
	s.spate("token", "revoke", string(parsed.ID))
	s.brokeOff("revoked/a")
	idle.want(530, "MKD revoked")
}
