//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"spate/e2e/harness"
)

// Clients are named in headers only, from the ranges kept for documentation.
const (
	forwardedFor  = "X-Forwarded-For"
	telecomClient = "192.0.2.7"
	unicomClient  = "198.51.100.7"
	stranger      = "203.0.113.7"
)

// behindProxy starts a cluster that trusts the test's own address as a proxy,
// and knows the clients above.
func behindProxy(t *testing.T, coordinators int, nodes ...harness.Spec) site {
	t.Helper()
	trust := []string{"--trusted-proxy", "127.0.0.1/32"}
	for i := range nodes {
		nodes[i].Flags = slices.Concat(nodes[i].Flags, trust)
	}
	s := own(t, harness.Shape{Coordinators: slices.Repeat([]harness.Spec{{Flags: trust}}, coordinators), Nodes: nodes})
	s.importList("telecom.txt", "telecom", "192.0.2.0/24\n")
	s.importList("unicom.txt", "中国联通", "198.51.100.0/24\n")
	return s
}

// on describes a node of a carrier, in an IDC named after it.
func on(carrier string, flags ...string) harness.Spec {
	return harness.Spec{IDC: carrier, Carriers: []string{carrier}, Flags: flags}
}

func (s site) importList(file, carrier, list string) {
	s.t.Helper()
	s.run("iplib", "import", filepath.Join(s.dir(tree{file: []byte(list)}), file), "--carrier", carrier)
}

// choice is what `where --json` prints.
type choice struct {
	Carrier, Node string
	CarrierFrom   string `json:"carrier_from"`
	Steps         []string
}

func (s site) where(ip, path string) (c choice) {
	s.t.Helper()
	s.json(&c, "where", ip, path)
	return c
}

// from returns a client whose connections come from ip.
func from(ip netip.Addr) *http.Client {
	dialer := &net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0))}
	return &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}, CheckRedirect: stay, Timeout: harness.Patience}
}

func TestClientsGoToTheirOwnCarrier(t *testing.T) {
	s := behindProxy(t, 1, on("telecom"), on("telecom"), on("unicom"), on("unicom"), harness.Spec{IDC: "plain"})
	data := random("carriers", kib)
	s.putFile(data, "app")
	url, telecom, unicom := s.URL("app"), s.IDC("telecom"), s.IDC("unicom")

	s.step("by the imported lists", func(s site) {
		s.check(s.sendsOnlyTo(telecom, url, forwardedFor, telecomClient))
		s.check(s.sendsOnlyTo(unicom, url, forwardedFor, unicomClient))
		s.check(s.sendsOnlyTo(unicom, url, forwardedFor, "::ffff:"+unicomClient))
		if w := s.where(unicomClient, "app"); w.Carrier != "unicom" || !strings.HasPrefix(w.Node, "unicom-") || len(w.Steps) == 0 {
			s.t.Errorf("where says %v", w)
		}
		s.mentions(s.run("where", telecomClient, "app"), "telecom-1", "telecom-2")
	})

	s.step("by the embedded table", func(s site) {
		for ip, carrier := range map[string]string{"202.96.128.86": "telecom", "2408:8000::1": "unicom"} {
			if w := s.where(ip, "app"); w.Carrier != carrier {
				s.t.Errorf("%s is on %q, want %s", ip, w.Carrier, carrier)
			}
		}
	})

	s.step("a stranger is served, and does not match the node without a carrier", func(s site) {
		s.check(gives(url, data, forwardedFor, stranger))
		if s.sendsOnlyTo(s.IDC("plain"), url, forwardedFor, stranger) == nil {
			s.t.Error("every stranger went to the node without a carrier")
		}
	})

	s.step("the header is read from the right, and only from a trusted proxy", func(s site) {
		s.check(s.sendsOnlyTo(unicom, url, forwardedFor, telecomClient+", "+unicomClient+", 127.0.0.1"))
		ip, err := s.NewIP()
		s.check(err)
		s.importList("local.txt", "unicom", ip.String()+"/32\n")
		client := from(ip)
		defer client.CloseIdleConnections()
		a, err := expect(http.StatusFound, client, http.MethodGet, url, forwardedFor, telecomClient)
		s.check(err)
		s.mentions(a.header.Get("Location"), unicom[0].HTTPAddress()+"|"+unicom[1].HTTPAddress())
	})

	s.step("a later import wins, a bad one changes nothing, and neither fails a request", func(s site) {
		list := filepath.Join(s.dir(tree{"moved.txt": []byte("192.0.2.0/25\n")}), "moved.txt")
		for job := s.start("iplib", "import", list, "--carrier", "unicom"); job.Running(); {
			s.check(gives(url, data, forwardedFor, telecomClient))
		}
		s.check(s.sendsOnlyTo(unicom, url, forwardedFor, telecomClient))
		s.check(s.sendsOnlyTo(telecom, url, forwardedFor, "192.0.2.200"))
		s.mentions(s.run("iplib", "ls"), "moved", "telecom")
		s.run("iplib", "rm", s.where(telecomClient, "app").CarrierFrom)

		s.refuses(`line 2|:2\b`, "iplib", "import", s.file([]byte("192.0.2.0/24\n192.0.2.999/24\n")), "--carrier", "unicom")
		s.refuses("--encoding", "iplib", "import", s.file([]byte("192.0.2.0 192.0.2.255 \xc1\xaa\xcd\xa8\n")))
		s.check(s.sendsOnlyTo(telecom, url, forwardedFor, telecomClient))
	})

	s.step("downloads are counted by carrier and node, without HEADs and ranges", func(s site) {
		s.putFile(data, "counted")
		node := telecom[0].URL("counted")
		_, err := expect(http.StatusOK, staying, http.MethodHead, node, forwardedFor, telecomClient)
		s.check(err)
		s.expects(http.StatusPartialContent, node, forwardedFor, telecomClient, "Range", "bytes=10-109")
		for range 3 {
			s.check(gives(node, data, forwardedFor, telecomClient))
		}
		s.eventually(func() error {
			r := s.release("counted")
			for _, c := range []count{r.ByCarrier.of("telecom"), r.ByNode.of(telecom[0].Name)} {
				if c.Downloads != 3 || c.Bytes != 3*kib+100 {
					return fmt.Errorf("the counts are %v and %v", r.ByCarrier, r.ByNode)
				}
			}
			return nil
		})
	})

	s.step("with its carrier's nodes stopped a client goes elsewhere", func(s site) {
		s.check(harness.StopAll(telecom...))
		s.eventually(func() error { return s.sendsOnlyTo(s.Nodes()[2:], url, forwardedFor, telecomClient) })
		s.check(gives(url, data, forwardedFor, telecomClient))
	})

	s.step("with all nodes stopped the coordinator serves", func(s site) {
		s.check(harness.StopAll(s.Nodes()...))
		s.eventually(func() error { return gives(url, data, forwardedFor, telecomClient) })
		s.expects(http.StatusOK, s.URL("-/readyz"))
	})
}

func TestMaxMindDatabaseNamesCarriersByASN(t *testing.T) {
	s := behindProxy(t, 1, on("AS4200000001"), on("telecom"))
	s.putFile(one, "app")

	db, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "GeoLite2-ASN", IncludeReservedNetworks: true})
	s.check(err)
	for cidr, asn := range map[string]mmdbtype.Uint32{"203.0.113.0/25": 4200000001, "203.0.113.128/25": 4134} {
		_, network, err := net.ParseCIDR(cidr)
		s.check(err)
		s.check(db.Insert(network, mmdbtype.Map{"autonomous_system_number": asn}))
	}
	var file bytes.Buffer
	_, err = db.WriteTo(&file)
	s.check(err)
	s.run("iplib", "import", filepath.Join(s.dir(tree{"asn.mmdb": file.Bytes()}), "asn.mmdb"))

	s.check(s.sendsOnlyTo(s.Nodes()[:1], s.URL("app"), forwardedFor, "203.0.113.7"))
	s.check(s.sendsOnlyTo(s.Nodes()[1:], s.URL("app"), forwardedFor, "203.0.113.200"))
}

func TestNearestRegionOfTheCarrierComesFirst(t *testing.T) {
	s := behindProxy(t, 1, on("telecom", "--region", "CN-GD"), on("telecom", "--region", "CN-BJ"), on("unicom", "--region", "CN-GD"))
	s.putFile(one, "app")
	s.run("iplib", "import", s.file([]byte("network,carrier,region\n192.0.2.0/25,telecom,CN-GD\n192.0.2.128/25,telecom,CN-BJ\n")))
	s.check(s.sendsOnlyTo(s.Nodes()[:1], s.URL("app"), forwardedFor, "192.0.2.7"))
	s.check(s.sendsOnlyTo(s.Nodes()[1:2], s.URL("app"), forwardedFor, "192.0.2.200"))
}
