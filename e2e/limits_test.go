//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"spate/e2e/harness"
)

func TestGreedyClientIsToldToWait(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	data := random("limits", 4*chunkSize)
	s.putFile(data, "large")
	s.putFile(one, "small")
	newClient := func(s site) *http.Client {
		ip, err := s.NewIP()
		s.check(err)
		client := from(ip)
		s.t.Cleanup(client.CloseIdleConnections)
		return client
	}
	limited := func(s site, client *http.Client, url string) error {
		a, err := expect(http.StatusTooManyRequests, client, http.MethodGet, url)
		if err == nil {
			s.mentions(a.header.Get("Retry-After"), `^[1-9]\d*$`)
		}
		return err
	}
	admitted := func(client *http.Client, url string) error {
		a, err := ask(client, http.MethodGet, url)
		if err == nil && a.status != http.StatusOK && a.status != http.StatusFound {
			err = fmt.Errorf("%s: status %d", url, a.status)
		}
		return err
	}

	s.step("too many connections", func(s site) {
		s.run("config", "set", "client.connections", "2")
		node, greedy := s.Nodes()[0], newClient(s)
		var running []io.Closer
		for range 2 {
			response, err := open(greedy, http.MethodGet, node.URL("large")) //nolint:bodyclose // closed below
			s.check(err)
			running = append(running, response.Body)
		}
		s.check(limited(s, greedy, node.URL("small")))
		s.check(admitted(newClient(s), node.URL("small")))
		for _, body := range running {
			body.Close()
		}
		s.eventually(func() error { return admitted(greedy, node.URL("small")) })
	})

	s.step("too many requests", func(s site) {
		s.run("config", "set", "client.requests", "1")
		s.run("config", "set", "client.burst", "3")
		for _, d := range s.Daemons() {
			url, greedy := d.URL("small"), newClient(s)
			s.eventually(func() error { return limited(s, greedy, url) })
			s.check(admitted(newClient(s), url))
			s.eventually(func() error { return admitted(greedy, url) })
		}
	})
}
