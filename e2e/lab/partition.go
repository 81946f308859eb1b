//go:build linux

package lab

import "errors"

// Cut silently drops every packet that a host in from sends to a host in to,
// on connections old and new. The other direction still works. Cuts add up
// until Heal.
func (l *Lab) Cut(from, to []*Host) error {
	// Dropping on arrival keeps the sender unaware, and works within a site.
	for _, receiver := range to {
		var s script
		s.add("add table ip lab")
		s.add("add chain ip lab cuts { type filter hook input priority 0; }")
		for _, sender := range from {
			if sender != receiver {
				s.add("add rule ip lab cuts ip saddr %s drop", sender.Addr)
			}
		}
		if err := receiver.ns.nft(s); err != nil {
			return err
		}
	}
	return nil
}

// Partition cuts both directions between two groups of hosts.
func (l *Lab) Partition(a, b []*Host) error { return errors.Join(l.Cut(a, b), l.Cut(b, a)) }

// Heal undoes every cut.
func (l *Lab) Heal() error {
	for _, host := range l.Hosts() {
		if err := host.ns.nft(script{"flush ruleset"}); err != nil {
			return err
		}
	}
	return nil
}
