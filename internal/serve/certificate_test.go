package serve

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"spate/internal/serve/servetest"
)

// writeCertificate writes a new certificate with its key, and returns a client
// that trusts only it.
func writeCertificate(t *testing.T, path string) *http.Transport {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	check(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	check(t, os.WriteFile(path, text, 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
}

func TestOnePortSpeaksHTTPAndHTTPSAndFollowsItsCertificate(t *testing.T) {
	t.Parallel()
	l, data, path := servetest.New(t), servetest.Bytes(200_000), filepath.Join(t.TempDir(), "pair.pem")
	l.PublishManifest("f", l.Cut(files{"": data}, 50_001, 2))
	l.Publish("empty", files{"": nil})
	transport := writeCertificate(t, path)
	s := start(t, l, func(cfg *Config) { cfg.TLSCert, cfg.TLSKey = path, path }, chooser(func(d Demand) []string {
		if d.Bytes > 0 {
			return nil
		}
		return []string{fmt.Sprint("/", d.Secure)}
	}).use)
	s.client.Transport = transport
	equal(t, "plain", s.get(302, "/empty").header.Get("Location"), "/false/-/v/1/empty")
	s.url = "https://" + s.addr
	equal(t, "secure", s.get(302, "/empty").header.Get("Location"), "/true/-/v/1/empty")
	equal(t, "body", s.get(200, "/f").body == string(data), true)

	s.client.Transport = writeCertificate(t, path)
	eventually(t, "the new certificate is used", func() bool {
		response, err := s.client.Head(s.url + "/f")
		return err == nil && response.Body.Close() == nil
	})
}

func TestABadCertificateIsRefusedAtFirstAndIgnoredLater(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pair.pem")
	for _, cfg := range []Config{{TLSCert: path}, {TLSCert: path, TLSKey: path}} {
		if _, err := New(cfg); err == nil {
			t.Errorf("%q and %q were accepted", cfg.TLSCert, cfg.TLSKey)
		}
	}
	writeCertificate(t, path)
	c, err := loadCertificate(path, path, slog.New(slog.DiscardHandler))
	check(t, err)
	good := c.pair
	check(t, os.WriteFile(path, []byte("half written"), 0o600))
	c.readAt = time.Time{}
	if pair, err := c.get(nil); pair != good || err != nil || !c.failing {
		t.Errorf("the previous pair was not kept: %v", err)
	}
}
