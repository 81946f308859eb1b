//go:build linux

// Package console checks what an operator sees of a running cluster: the web
// console in a real browser, the admin port, metrics and logs.
package console

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/internal/token"
)

const mib = 1 << 20

func TestMain(m *testing.M) { harness.Main(m) }

func run(t *testing.T, cli harness.CLI, args ...string) string {
	t.Helper()
	r, err := cli.Run(t.Context(), args...)
	harness.Check(t, err)
	return strings.TrimSpace(r.Stdout)
}

// feeding gives cli size random bytes on its standard input.
func feeding(cli harness.CLI, size int) harness.CLI {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 20)}).Read(data)
	cli.Stdin = bytes.NewReader(data)
	return cli
}

// tokenID is how lists and logs name the token of cli.
func tokenID(t *testing.T, cli harness.CLI) string {
	t.Helper()
	return string(parseToken(t, cli.Token).ID)
}

func parseToken(t *testing.T, encoded string) token.Token {
	t.Helper()
	parsed, err := token.Parse(encoded)
	harness.Check(t, err)
	return parsed
}

type response struct {
	status int
	header http.Header
	body   string
}

// request takes "METHOD URL", and headers as "Name: value". A POST sends an
// empty JSON object.
func request(t *testing.T, client *http.Client, line string, headers ...string) response {
	t.Helper()
	method, url, _ := strings.Cut(line, " ")
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("{}")
	}
	req, err := http.NewRequestWithContext(t.Context(), method, url, body)
	harness.Check(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	resp, err := client.Do(req)
	harness.Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	harness.Check(t, err)
	return response{resp.StatusCode, resp.Header, string(text)}
}

func (r response) is(t *testing.T, status int, mention string) {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, mention) {
		t.Errorf("got %d %.200q, want %d with %q", r.status, r.body, status, mention)
	}
}

func bearer(token string) string { return "Authorization: Bearer " + token }

func adminURL(d *harness.Daemon) string { return "http://" + d.AdminAddress() }
