//go:build linux

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/cluster"
)

// issue writes a new self-signed certificate for ips, and returns it.
func issue(t *testing.T, certPath, keyPath string, ips ...netip.Addr) *x509.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Check(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	for _, ip := range ips {
		template.IPAddresses = append(template.IPAddresses, ip.AsSlice())
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	harness.Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	harness.Check(t, os.WriteFile(certPath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	cert, err := x509.ParseCertificate(der)
	harness.Check(t, err)
	return cert
}

// givesOverHTTPS checks a download that trusts only cert, and refuses any hop
// that is not HTTPS.
func givesOverHTTPS(cert *x509.Certificate, url string, want []byte) error {
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		Timeout:   harness.Patience,
		CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if next.URL.Scheme != "https" {
				return errors.New("HTTPS redirects to HTTP")
			}
			return nil
		},
	}
	a, err := expect(http.StatusOK, client, http.MethodGet, url)
	if err == nil && !bytes.Equal(a.body, want) {
		err = fmt.Errorf("%s gives the wrong bytes", url)
	}
	return err
}

func TestHTTPSNeverDowngradesAndReloadsItsCertificate(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	data := random("https", mib)
	s.putFile(data, "app")
	coordinator := s.Coordinators()[0]
	nodeIP, err := s.NewIP()
	s.check(err)

	certPath, keyPath := filepath.Join(s.Dir, "cert.pem"), filepath.Join(s.Dir, "key.pem")
	cert := issue(t, certPath, keyPath, coordinator.IP, nodeIP)
	coordinator.Flags = []string{"--tls-cert", certPath, "--tls-key", keyPath}
	s.check(coordinator.Restart(t.Context()))
	s.settle()
	url := "https://" + coordinator.HTTPAddress() + "/app"
	s.check(givesOverHTTPS(cert, url, data)) // although the only node speaks HTTP

	added, err := s.Add(t.Context(), cluster.Node, harness.Spec{IDC: "idc1", IP: nodeIP, Flags: coordinator.Flags})
	s.check(err)
	s.eventually(func() error {
		s.check(givesOverHTTPS(cert, url, data))
		if s.release("app").ByNode.of(added[0].Name).Downloads == 0 {
			return errors.New("no download has gone to the node that speaks HTTPS")
		}
		return nil
	})

	renewed := issue(t, certPath, keyPath, coordinator.IP, nodeIP)
	s.eventually(func() error { return givesOverHTTPS(renewed, url, data) })
}

func TestForwardedProtoCountsOnlyFromATrustedProxy(t *testing.T) {
	s := behindProxy(t, 1, on("telecom"))
	s.putFile(one, "app")
	s.expects(http.StatusFound, s.URL("app"))
	s.expects(http.StatusOK, s.URL("-/v/1/app"), "X-Forwarded-Proto", "https")

	ip, err := s.NewIP()
	s.check(err)
	client := from(ip)
	defer client.CloseIdleConnections()
	_, err = expect(http.StatusFound, client, http.MethodGet, s.URL("-/v/1/app"), "X-Forwarded-Proto", "https")
	s.check(err)
}
