//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"spate/e2e/harness"
)

func TestBurstOfRedirectsIsSharedByCapacity(t *testing.T) {
	s := behindProxy(t, 3, on("telecom"), on("telecom"), on("telecom"),
		on("unicom", "--capacity", "1Gbit"), on("unicom", "--capacity", "2Gbit"), on("unicom", "--capacity", "4Gbit"))
	s.putFile(random("burst", kib), "app")
	s.settle()

	burst := func(client string, nodes []*harness.Daemon, capacities ...float64) {
		const redirects = 10_000
		coordinators, sent := s.Coordinators(), make([]atomic.Int64, len(nodes))
		s.check(together(redirects, 16, func(i int) error {
			node, err := s.sentTo(coordinators[i%3].URL("app"), forwardedFor, client)
			if err != nil {
				return err
			}
			if !slices.Contains(nodes, node) {
				return fmt.Errorf("%s was sent to %s", client, node.Name)
			}
			sent[slices.Index(nodes, node)].Add(1)
			return nil
		}))
		loads := make([]float64, len(nodes))
		for i := range nodes {
			loads[i] = float64(sent[i].Load()) / capacities[i]
		}
		if t.Logf("redirects for each Gbit: %.0f", loads); slices.Max(loads) > 1.05*slices.Min(loads) {
			t.Errorf("the nodes of %s differ by more than 5%%", nodes[0].IDC)
		}
	}
	burst(telecomClient, s.IDC("telecom"), 1, 1, 1)
	burst(unicomClient, s.IDC("unicom"), 1, 2, 4)
}

func TestFullCarrierOverflowsAndComesBack(t *testing.T) {
	s := behindProxy(t, 1, on("telecom", "--capacity", "8Mbit"), on("unicom"))
	data := random("filling", mib)
	s.putFile(data, "large")
	s.putFile(one, "probe")
	telecom, unicom := s.IDC("telecom"), s.IDC("unicom")

	// Downloads go straight to the node, so only measured traffic can tell.
	overflows := func(client string, home, elsewhere []*harness.Daemon) {
		t.Helper()
		goesTo := func(nodes []*harness.Daemon) error { return s.sendsOnlyTo(nodes, s.URL("probe"), forwardedFor, client) }
		s.eventually(func() error { return goesTo(home) })
		s.eventually(func() error {
			s.check(gives(home[0].URL("large"), data))
			return goesTo(elsewhere)
		})
		s.eventually(func() error { return goesTo(home) })
	}
	overflows(telecomClient, telecom, unicom)

	s.run("config", "set", "idc.unicom.uplink", "8Mbit")
	overflows(unicomClient, unicom, telecom)
}

func TestNodesOutOfServiceGetNoRedirects(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	data := random("service", 4*chunkSize)
	s.putFile(data, "large")
	s.putFile(one, "probe")
	url, node, others := s.URL("probe"), s.Nodes()[0], s.Nodes()[1:]

	leaves := func(s site) {
		s.t.Helper()
		began := time.Now()
		s.eventually(func() error { return s.sendsOnlyTo(others, url) })
		s.t.Logf("redirects stopped after %v", time.Since(began))
	}
	returns := func(s site) {
		s.t.Helper()
		s.eventually(func() error {
			if s.sendsOnlyTo(others, url) == nil {
				return errors.New("the node gets no redirects")
			}
			return nil
		})
	}

	s.step("drained", func(s site) {
		finish := s.stalled(node.URL("large"), data)
		s.run("member", "drain", node.Name)
		s.check(s.sendsOnlyTo(others, url))
		finish()
		s.run("member", "undrain", node.Name)
		returns(s)
	})
	s.step("killed", func(s site) {
		node.Kill()
		leaves(s)
		s.check(node.Start(s.t.Context()))
		returns(s)
	})
	s.step("frozen", func(s site) {
		node.Freeze()
		leaves(s)
		node.Thaw()
		returns(s)
	})
}

func TestNodeWhoseDownloadPortIsBlockedGetsNoRedirects(t *testing.T) {
	harness.Need(t, "nft")
	netns := fmt.Sprintf("spate-e2e-%d", os.Getpid())
	ip := harness.Need(t, "ip")
	if out, err := exec.Command(ip, "netns", "add", netns).CombinedOutput(); err != nil {
		harness.Unable(t, "cannot make a network namespace: "+string(out))
	}
	t.Cleanup(func() { harness.Check(t, exec.Command(ip, "netns", "delete", netns).Run()) })
	harness.Check(t, exec.Command(ip, "-n", netns, "link", "set", "lo", "up").Run())

	inside := harness.Spec{IDC: "idc1", Netns: netns}
	s := own(t, harness.Shape{Coordinators: []harness.Spec{{Netns: netns}}, Nodes: []harness.Spec{inside}})
	s.putFile(one, "probe")
	node := s.Nodes()[0]
	firewall := func(rules string) { s.exec(s.Dir, "ip", "netns", "exec", netns, "nft", rules) }
	awaitChoice := func(want string) {
		t.Helper()
		s.eventually(func() error {
			if got := s.where(stranger, "probe"); got.Node != want {
				return fmt.Errorf("the choice is %+v, want %q", got, want)
			}
			return nil
		})
	}

	awaitChoice(node.Name)
	firewall(fmt.Sprintf("table ip block { chain input { type filter hook input priority 0; tcp dport %d drop; }; }", harness.NodePorts.HTTP))
	awaitChoice("")
	if m := node.In(s.status()); !m.Up || m.Trouble == "" {
		t.Errorf("the status says %+v", m)
	}
	firewall("delete table ip block")
	awaitChoice(node.Name)
}
