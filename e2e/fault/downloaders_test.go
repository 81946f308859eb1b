//go:build linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"

	"spate/internal/link"
)

// downloadOne asks a coordinator for a live file, and follows where it leads.
// It may be cut short only by the death of the server that it is talking to.
func (s *suite) downloadOne(r *rand.Rand) {
	const maxHops = 8
	path := pick(r, releases[pick(r, releaseNames)])
	address := pick(r, s.Coordinators()).URL(path)
	for range maxHops {
		u, err := url.Parse(address)
		if err != nil {
			s.fail(err)
			return
		}
		server := s.servers[u.Host]
		server.serving.RLock()
		died, forgot := server.deaths.watch(), server.amnesias.watch()
		a, err := s.get(s.ctx, address)
		server.serving.RUnlock()

		switch {
		case err != nil && died():
			s.figures.add("downloads that met a dead server", 1)
		case err != nil:
			s.fail(fmt.Errorf("%s broke off a download: %w", server.Name, err))
		case a.status == http.StatusFound:
			address = a.location
			continue
		case a.status == http.StatusServiceUnavailable && forgot():
			s.figures.add("downloads that met a server which had lost its catalog", 1)
		case a.status != http.StatusOK:
			s.fail(fmt.Errorf("%s answered the live file %s with %d: %s", server.Name, u.Path, a.status, a.body))
		default:
			request, _ := link.Parse(u) // The server has accepted it.
			if err := s.ledger.served(path, uint64(request.Version), a.body); err != nil {
				s.fail(fmt.Errorf("%s: %w", server.Name, err))
			}
			s.figures.add(downloadsChecked, 1)
			s.figures.add("downloaded bytes checked", int64(len(a.body)))
		}
		return
	}
	s.fail(fmt.Errorf("a download of %s was redirected %d times, last to %s", path, maxHops, address))
}
