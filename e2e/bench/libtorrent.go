//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"

	"spate/e2e/lab"
)

//go:embed libtorrent.py
var libtorrentScript string

// systemPython is the interpreter that python3-libtorrent is installed for.
const systemPython = "/usr/bin/python3"

// A wiring says whether a node connects to a host that comes before it.
type wiring func(n *network, node, earlier *lab.Host) bool

func everyone(*network, *lab.Host, *lab.Host) bool { return true }

func throughGateways(n *network, node, earlier *lab.Host) bool {
	return earlier.Site == node.Site || earlier == n.publisher() && node == node.Site.Hosts[0]
}

// runLibtorrent starts the clock with every session listening. The clock covers
// making the torrent, as Spate's covers its hashing, but not handing it out.
func runLibtorrent(connects wiring) contender {
	return func(ctx context.Context, n *network) (sample, error) {
		if err := n.makeStores(ctx); err != nil {
			return nil, err
		}
		hosts := n.allHosts()
		clients, err := n.startSessions(ctx, hosts)
		if err != nil {
			return nil, err
		}
		return n.racePeer(ctx, func() error {
			if err := clients[0].order("make " + payloadName); err != nil {
				return err
			}
			// A client that is dialled before it has the torrent hangs up.
			if err := together(clients[1:], func(_ int, p *program) error { return p.order("join") }); err != nil {
				return err
			}
			return together(clients, func(i int, p *program) error {
				command := "dial"
				for _, earlier := range hosts[:i] {
					if connects(n, hosts[i], earlier) {
						command += " " + earlier.Addr.String()
					}
				}
				return p.order(command)
			})
		})
	}
}

func (n *network) startSessions(ctx context.Context, hosts []*lab.Host) (clients []*program, err error) {
	torrent := filepath.Join(n.dir, "payload.torrent")
	for _, h := range hosts {
		p, err := n.start(h.Command(ctx, systemPython, "-I", "-c", libtorrentScript, h.Addr.String(), n.store(h), torrent))
		if err != nil {
			return nil, err
		}
		clients = append(clients, p)
	}
	return clients, together(clients, func(_ int, p *program) error { return p.await("ok:") })
}

func (p *program) order(command string) error {
	if _, err := fmt.Fprintln(p.stdin, command); err != nil {
		return err
	}
	return p.await("ok:")
}
