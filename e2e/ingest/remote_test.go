//go:build linux

package ingest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/e2e/lab"
)

// exampleCertificate writes one for example.com and 127.0.0.1.
func exampleCertificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	harness.Check(t, err)
	files := site{t: t, dir: t.TempDir()}
	return files.write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		files.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestOffLoopbackEverythingNeedsTLS(t *testing.T) {
	t.Parallel()
	if err := lab.Available(); err != nil {
		harness.Unable(t, err.Error())
	}
	network, err := lab.New(lab.Plan{Name: "centre", Hosts: 1})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, network.Close()) })
	host := network.Hosts()[0]
	ip := host.Addr.String()
	cert, key := exampleCertificate(t)
	s := own(t, harness.Spec{IP: host.Addr, Netns: host.Netns(), Flags: []string{
		"--ftp", ":2121", "--ftp-passive-ports", "20000-20001", "--tls-cert", cert, "--tls-key", key,
	}})
	s.write("f", random("remote", mib))
	trusting := []string{"-sS", "--fail", "-T", "f", "--cacert", cert, "--connect-to", "example.com::" + ip + ":"}
	s.ok(s.command("curl", append(trusting, "--oauth2-bearer", s.token, "https://example.com:17480/upload/https")...))
	s.ok(s.command("curl", "-sS", "-T", "f", "--cacert", cert, "--resolve", "example.com:2121:"+ip, "--ssl-reqd", "-u", "a:"+s.token, "ftp://example.com:2121/ftps"))
	if out := s.spate("ls"); !strings.Contains(out, "https") || !strings.Contains(out, "ftps") {
		t.Errorf("ls:\n%s", out)
	}

	raw, err := host.DialContext(t.Context(), "tcp", ip+":2121")
	harness.Check(t, err)
	defer raw.Close()
	c := &conversation{s, raw, textproto.NewConn(raw)}
	c.hear(220)
	c.want(534, "USER spate")
	c.want(503, "PASS "+s.token)
	c.want(234, "AUTH TLS")
	c.Conn = textproto.NewConn(tls.Client(raw, unverified))
	c.login()
	if got := c.want(227, "PASV"); !strings.Contains(got, "("+strings.ReplaceAll(ip, ".", ",")+",78,3") { // 20000 is 78,32
		t.Errorf("PASV: %s", got)
	}
	c.want(521, "STOR clear")
	c.want(521, "LIST")
	c.want(200, "PBSZ 0")
	c.want(534, "PROT C")
}
