//go:build linux

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"spate/e2e/lab"
)

// runCtorrent uses ctorrent's defaults. It has no daemon, so the clock covers
// making the torrent and starting the clients. The seed does not hash twice.
func runCtorrent(ctx context.Context, n *network) (sample, error) {
	if err := n.makeStores(ctx); err != nil {
		return nil, err
	}
	listener, err := n.publisher().Listen(0)
	if err != nil {
		return nil, err
	}
	swarm := &tracker{seeded: make(chan struct{})}
	n.serve(listener, swarm)
	torrent := filepath.Join(n.dir, "payload.torrent")
	client := func(h *lab.Host, flags ...string) (*program, error) {
		bitfield := filepath.Join(n.dir, h.Name+".bf")
		cmd := h.Command(ctx, slices.Concat([]string{"ctorrent", "-b", bitfield}, flags, []string{torrent})...)
		cmd.Dir = n.store(h)
		return n.start(cmd)
	}
	return n.racePeer(ctx, func() error {
		maker := n.publisher().Command(ctx, "ctorrent", "-t", "-u", fmt.Sprintf("http://%s/announce", listener.Addr()), "-s", torrent, payloadName)
		maker.Dir = n.store(n.publisher())
		if _, err := output(maker); err != nil {
			return err
		}
		if _, err := client(n.publisher(), "-f"); err != nil {
			return err
		}
		select {
		case <-swarm.seeded:
		case <-ctx.Done():
			return fmt.Errorf("the seed never announced itself: %w", ctx.Err())
		}
		var leechers []*program
		for _, h := range n.nodeHosts() {
			p, err := client(h)
			if err != nil {
				return err
			}
			leechers = append(leechers, p)
		}
		return together(leechers, func(_ int, p *program) error { return p.await("Download complete") })
	})
}

// serve answers HTTP on a listener until the trial ends.
func (t *trial) serve(l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // It ends only at Close.
	t.after(func() error {
		defer serving.Wait()
		return server.Close()
	})
}

// A tracker tells each client of one torrent about all the others.
type tracker struct {
	seeded chan struct{} // closed at the first announcement

	mu    sync.Mutex
	peers []netip.AddrPort
}

func (t *tracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	port, err := strconv.ParseUint(r.FormValue("port"), 10, 16)
	if err != nil {
		http.Error(w, "an announcement needs a port", http.StatusBadRequest)
		return
	}
	var compact []byte
	for _, peer := range t.announce(netip.AddrPortFrom(from.Addr(), uint16(port))) {
		compact = binary.BigEndian.AppendUint16(append(compact, peer.Addr().AsSlice()...), peer.Port())
	}
	fmt.Fprintf(w, "d8:intervali60e5:peers%d:%se", len(compact), compact)
}

func (t *tracker) announce(peer netip.AddrPort) (others []netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.peers) == 0 {
		close(t.seeded)
	}
	others = slices.DeleteFunc(t.peers, func(p netip.AddrPort) bool { return p == peer })
	t.peers = append(slices.Clone(others), peer)
	return others
}
