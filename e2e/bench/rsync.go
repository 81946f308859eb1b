//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"spate/e2e/lab"
)

// tieredRsync has one node of each IDC pull from the centre, with firstHop
// added to its flags, and its neighbours then pull from it.
func tieredRsync(firstHop ...string) contender {
	return func(ctx context.Context, n *network) (sample, error) {
		if err := n.makeStores(ctx); err != nil {
			return nil, err
		}
		for _, site := range slices.Concat(n.sites, []*lab.Site{n.centre}) {
			if err := n.serveRsync(ctx, site.Hosts[0]); err != nil {
				return nil, err
			}
		}
		return n.racePeer(ctx, func() error {
			return together(n.sites, func(_ int, site *lab.Site) error {
				gateway := site.Hosts[0]
				if err := n.pull(ctx, gateway, n.publisher(), firstHop...); err != nil {
					return err
				}
				return together(site.Hosts[1:n.nodes], func(_ int, h *lab.Host) error { return n.pull(ctx, h, gateway) })
			})
		})
	}
}

func (n *network) serveRsync(ctx context.Context, h *lab.Host) error {
	config := filepath.Join(n.dir, h.Name+".conf")
	text := fmt.Sprintf("uid = 0\ngid = 0\nuse chroot = no\nreverse lookup = no\nlog file = /dev/null\n[store]\npath = %s\n", n.store(h))
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		return err
	}
	if _, err := n.start(h.Command(ctx, "rsync", "--daemon", "--no-detach", "--ipv4", "--config", config)); err != nil {
		return err
	}
	return awaitPort(ctx, h.DialContext, h.Addr.String()+":873")
}

func (n *network) pull(ctx context.Context, to, from *lab.Host, flags ...string) error {
	// Two versions made within one second must not pass for the same.
	argv := slices.Concat([]string{"rsync", "--recursive", "--delete", "--ignore-times"}, flags,
		[]string{fmt.Sprintf("rsync://%s/store/", from.Addr), n.store(to)})
	_, err := output(to.Command(ctx, argv...))
	return err
}
