//go:build linux

package lab

import "errors"

// Cut silently drops every packet that a host in from sends to a host in to,
// on connections old and new. The other direction still works. Cuts add up
// until Mend or Heal.
func (l *Lab) Cut(from, to []*Host) error {
	// Dropping on arrival keeps the sender unaware, and works within a site.
	return eachPair(from, to, func(s *script, table string, sender *Host) {
		s.add("add chain ip %s cut { type filter hook input priority 0; }", table)
		s.add("add rule ip %s cut ip saddr %s drop", table, sender.Addr)
	})
}

// Mend undoes the cuts from one group of hosts to another, and leaves the rest.
func (l *Lab) Mend(from, to []*Host) error {
	return eachPair(from, to, func(s *script, table string, _ *Host) { s.add("delete table ip %s", table) })
}

// eachPair edits the table that each receiver keeps for each sender.
func eachPair(from, to []*Host, edit func(s *script, table string, sender *Host)) error {
	for _, receiver := range to {
		var s script
		for _, sender := range from {
			if sender != receiver {
				s.add("add table ip %s", sender.port)
				edit(&s, sender.port, sender)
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
