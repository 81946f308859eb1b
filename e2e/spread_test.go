//go:build linux

package e2e

import (
	"testing"

	"spate/e2e/harness"
	"spate/internal/cluster"
	"spate/internal/token"
)

func TestThreeCoordinatorsAndTwelveNodes(t *testing.T) {
	s := own(t, harness.Grid(3, 3, 4))
	const name = "games/client.zip"
	data := random(name, 8*chunkSize)

	s.step("the receipt and every server agree with the file", func(s site) {
		r := s.putFile(data, name)
		if r.SHA256 != digest(data) || r.Size != int64(len(data)) || r.Version != 1 {
			s.t.Errorf("the receipt is %+v", r)
		}
		s.check(gives(r.URL, data))
		s.serves(name, data)
	})

	s.step("each chunk entered each IDC once, through all its nodes", func(s site) {
		s.enteredSince(nil, len(data), len(data)+overhead)
		status := s.status()
		fromCentre := map[string]int64{}
		for _, node := range s.Nodes() {
			m := node.In(status)
			fromCentre[node.IDC] += m.FromCentre
			if m.FromCentre == 0 || m.FromRoute != 0 || !about(m.FromCentre+m.FromIDC, len(data)) {
				s.t.Errorf("%s took %d bytes from the centre, %d from its IDC and %d from others", node.Name, m.FromCentre, m.FromIDC, m.FromRoute)
			}
		}
		for _, idc := range status.IDCs {
			if idc.Repeated != 0 || !about(fromCentre[idc.IDC], len(data)) {
				s.t.Errorf("the centre sent %d bytes to %v", fromCentre[idc.IDC], idc)
			}
		}
	})

	s.step("the reports name everything", func(s site) {
		members := s.run("member", "ls")
		for _, node := range s.Nodes() {
			s.mentions(members, node.Name)
		}
		s.mentions(s.run("status"), "idc1", "idc2", "idc3")
		s.mentions(s.run("ls"), name)
		if spare := s.status().SpareCoordinators; spare != 1 {
			s.t.Errorf("three coordinators survive %d failures", spare)
		}
	})

	s.step("a client may reach any coordinator", func(s site) {
		only, err := token.Parse(s.cli.Token)
		s.check(err)
		for _, c := range s.Coordinators() {
			only.Addresses = []string{c.Address()}
			s.as(only.Encode()).putFile([]byte(c.Name), "via/"+c.Name)
			s.serves("via/"+c.Name, []byte(c.Name))
		}
	})

	s.step("after a restart of everything nothing is lost or sent again", func(s site) {
		s.settle()
		held := map[*harness.Daemon]chunks{}
		for _, node := range s.Nodes() {
			held[node] = chunksOf(node)
		}
		s.check(harness.StopAll(s.Daemons()...))
		s.check(harness.StartAll(s.t.Context(), s.Daemons()...))
		s.settle()
		s.serves(name, data)
		s.enteredSince(nil, 0, 0)
		status := s.status()
		for node, before := range held {
			s.keeps(node, before)
			if m := node.In(status); m.FromIDC != 0 || before.size() < len(data) {
				s.t.Errorf("%s held %d bytes, and fetched %d again", node.Name, before.size(), m.FromIDC)
			}
		}
		if len(status.Members) != len(s.Daemons()) {
			s.t.Errorf("%d daemons came back as %d members", len(s.Daemons()), len(status.Members))
		}
	})
}

// about reports whether bytes that travelled are one copy of size.
func about(bytes int64, size int) bool { return bytes >= int64(size) && bytes <= int64(size+overhead) }

func TestAcknowledgedPutSurvivesLosingTheLeaderAndEveryNode(t *testing.T) {
	s := own(t, harness.Grid(3, 1, 1))
	data := random("kept", 2*chunkSize+1)
	leader, err := s.Leader(t.Context())
	s.check(err)

	s.putFile(data, "kept.bin", "--now")
	leader.Kill()
	s.Nodes()[0].Kill()

	_, err = s.Add(t.Context(), cluster.Node, harness.Spec{IDC: "fresh"})
	s.check(err)
	s.awaitStored(len(data), len(data)+overhead, s.IDC("fresh")...)
	s.settle()
	s.serves("kept.bin", data)
}

func TestNodesCatchUpWithOnlyWhatTheyLack(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	const name = "big.bin"
	data := random(name, 5*chunkSize)
	victim := s.Nodes()[0]

	s.step("a node killed during a put", func(s site) {
		put, rest := s.beginPut(name, data[:3*chunkSize])
		s.awaitStored(2*chunkSize, 3*chunkSize, s.Nodes()...) // spread while the upload runs
		victim.Kill()
		held := chunksOf(victim)
		s.feed(rest, data[3*chunkSize:])
		r, err := put.Result()
		s.check(err)
		s.mentions(r.Stdout+r.Stderr, victim.Name)

		before := victim.In(s.status())
		s.costs(0, 0, func() {
			s.check(victim.Start(s.t.Context()))
			s.awaitStored(len(data), len(data)+overhead, victim)
		})
		s.keeps(victim, held)
		if fetched := victim.In(s.status()).FromIDC - before.FromIDC; !about(fetched, len(data)-held.size()) {
			s.t.Errorf("it held %d of %d bytes, and fetched %d", held.size(), len(data), fetched)
		}
		s.serves(name, data)
	})

	s.step("a node that joins later", func(s site) {
		s.costs(0, 0, func() {
			late, err := s.Add(s.t.Context(), cluster.Node, harness.Spec{IDC: victim.IDC})
			s.check(err)
			s.awaitStored(len(data), len(data)+overhead, late...)
		})
		if m := s.Nodes()[2].In(s.status()); m.FromCentre != 0 || !about(m.FromIDC, len(data)) {
			s.t.Errorf("it took %d bytes from the centre and %d from its IDC", m.FromCentre, m.FromIDC)
		}
		s.serves(name, data)
	})
}

func TestCrowdOnAFileThatNoNodeHoldsYetBringsItInOnce(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	const name, piece = "urgent.bin", 16 * kib
	data := random(name, 4*chunkSize)
	s.run("config", "set", "idc.idc1.rate", "1Mbit")

	s.costs(len(data), len(data)+overhead, func() {
		s.putFile(data, name, "--now")
		for _, node := range s.Nodes() {
			if chunksOf(node).size() >= len(data) {
				t.Fatalf("put --now waited until %s held the file", node.Name)
			}
		}
		faster := s.start("config", "set", "idc.idc1.rate", "128Mbit")
		s.check(together(1000, 1000, func(i int) error {
			if i%250 == 0 {
				return gives(s.URL(name), data)
			}
			return givesRange(s.URL(name), data, (len(data)-piece)/1000*i, piece)
		}))
		s.finish(faster)
	})
}

func TestFullNodeSendsClientsToACoordinatorThatIsUp(t *testing.T) {
	shape := harness.Grid(3, 1, 1)
	shape.Nodes[0].Flags = []string{"--quota", "1MiB"}
	s := own(t, shape)
	data := random("too large", 2*mib)
	s.putFile(data, "large.bin")
	s.Coordinators()[2].Kill()
	s.eventually(func() error {
		return together(40, 4, func(int) error { return gives(s.Nodes()[0].URL("large.bin"), data) })
	})
}
