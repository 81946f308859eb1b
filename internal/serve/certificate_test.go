package serve

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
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

func TestInACrowdASlowHTTPSDownloadWaitsWithoutBuffers(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked whether a socket has room")
	}
	l, path := servetest.New(t), filepath.Join(t.TempDir(), "pair.pem")
	publishRepeats(l, "f", 32)
	transport := writeCertificate(t, path)
	begin := func(stall time.Duration) (*site, io.Reader) {
		server := build(t, l, func(cfg *Config) { cfg.TLSCert, cfg.TLSKey = path, path })
		server.timeouts.stall = stall
		server.meter.open.Add(crowd)
		s := listen(t, server)
		response, err := (&http.Client{Transport: transport}).Get("https://" + s.addr + "/f")
		check(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		return s, response.Body
	}

	_, slow := begin(time.Minute)
	eventually(t, "it waits for room", goroutineIn("(*socket).awaitRoom"))
	got, err := io.ReadAll(slow)
	check(t, err)
	equal(t, "body", bytes.Equal(got, bytes.Repeat(servetest.Bytes(1<<20), 32)), true)

	s, stalled := begin(100 * time.Millisecond)
	eventually(t, "it is closed", func() bool { return s.Stats().Responses[2] == 1 })
	_, err = io.Copy(io.Discard, stalled)
	equal(t, "cut short", errors.Is(err, io.ErrUnexpectedEOF), true)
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
