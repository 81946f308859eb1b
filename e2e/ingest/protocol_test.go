//go:build linux

package ingest

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"regexp"
	"strings"
	"testing"
	"time"

	"spate/e2e/harness"
)

// unverified is for the cluster's own certificate, which names no host.
var unverified = &tls.Config{InsecureSkipVerify: true}

// conversation is an FTP client that does exactly what it is told.
type conversation struct {
	site
	raw net.Conn
	*textproto.Conn
}

func (s site) dial() *conversation {
	s.t.Helper()
	raw, err := net.Dial("tcp", s.ftpAddress())
	harness.Check(s.t, err)
	s.t.Cleanup(func() { raw.Close() })
	c := &conversation{s, raw, textproto.NewConn(raw)}
	c.hear(220)
	return c
}

func (c *conversation) hear(code int) string {
	c.t.Helper()
	_ = c.raw.SetDeadline(time.Now().Add(harness.Patience))
	_, text, err := c.ReadResponse(code)
	if err != nil {
		c.t.Fatalf("want %d: %v", code, err)
	}
	return text
}

func (c *conversation) want(code int, line string) string {
	c.t.Helper()
	harness.Check(c.t, c.PrintfLine("%s", line))
	return c.hear(code)
}

func (c *conversation) login() *conversation {
	c.t.Helper()
	c.want(331, "USER spate")
	c.want(230, "PASS "+c.token)
	return c
}

func (c *conversation) secure() *conversation {
	c.t.Helper()
	c.want(234, "AUTH TLS")
	c.Conn = textproto.NewConn(tls.Client(c.raw, unverified))
	c.want(200, "PBSZ 0")
	c.want(200, "PROT P")
	return c
}

func (c *conversation) dataAddress() string {
	c.t.Helper()
	return "127.0.0.1:" + strings.Split(c.want(229, "EPSV"), "|")[3]
}

// begin starts a transfer.
func (c *conversation) begin(line string) net.Conn {
	c.t.Helper()
	data, err := net.Dial("tcp", c.dataAddress())
	harness.Check(c.t, err)
	c.t.Cleanup(func() { data.Close() })
	c.want(150, line)
	return data
}

func (c *conversation) store(name, content string) {
	c.t.Helper()
	data := c.begin("STOR " + name)
	fmt.Fprint(data, content)
	data.Close()
	c.hear(226)
}

func (c *conversation) listing(line string) string {
	c.t.Helper()
	text, err := io.ReadAll(c.begin(line))
	harness.Check(c.t, err)
	c.hear(226)
	return string(text)
}

func TestOnlyAProperEndPublishes(t *testing.T) {
	s := shared(t)
	c := s.dial().secure().login()
	raw := c.begin("STOR end/no-notify")
	fmt.Fprint(tls.Client(raw, unverified), "whole records, but no close_notify")
	raw.Close()
	c.hear(426)
	s.brokeOff("end/no-notify")
	fmt.Fprint(c.begin("STOR end/clear"), "not TLS at all")
	c.hear(522)

	c = s.dial().login()
	fmt.Fprint(c.begin("STOR end/aborted"), "half")
	c.want(426, "\xff\xf4\xff\xf2ABOR") // Telnet's IP and Synch
	c.hear(226)
	s.brokeOff("end/aborted")

	data := c.begin("STOR end/whole")
	harness.Check(t, c.PrintfLine("NOOP"))
	fmt.Fprint(data, "whole")
	data.Close()
	c.hear(226)
	c.hear(200)
	s.serves("end/whole", []byte("whole"))

	for name, giveUp := range map[string]func(*conversation){
		"end/then-abor": func(c *conversation) { _ = c.PrintfLine("ABOR") },
		"end/then-quit": func(c *conversation) { _ = c.PrintfLine("QUIT") },
		"end/then-gone": func(c *conversation) { c.raw.Close() },
	} {
		c := s.dial().login()
		data := c.begin("STOR " + name)
		fmt.Fprint(data, "half")
		data.Close()
		giveUp(c)
		s.brokeOff(name)
	}
}

func TestOnlyTheClientsHostMaySendData(t *testing.T) {
	c := shared(t).dial().login()
	address := c.dataAddress()
	other, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).Dial("tcp", address)
	harness.Check(t, err)
	fmt.Fprint(other, "other")
	other.Close()
	data, err := net.Dial("tcp", address)
	harness.Check(t, err)
	c.want(150, "STOR host/a")
	fmt.Fprint(data, "mine")
	data.Close()
	c.hear(226)
	c.serves("host/a", []byte("mine"))
}

func TestRepliesFollowTheRFCs(t *testing.T) {
	s := shared(t)
	c := s.dial()
	script := func(lines ...string) {
		t.Helper()
		for _, line := range lines { // "CODE COMMAND"
			var code int
			_, _ = fmt.Sscan(line, &code)
			c.want(code, line[4:])
		}
	}
	script("530 STOR a", "530 EPSV", "503 PASS x", "503 PBSZ 0", "503 PROT P", "504 AUTH GSSAPI", "500 WHAT", "500 ", "211 FEAT", "331 USER a", "530 PASS x")
	c.login()
	script("534 AUTH TLS", "200 type i", "504 TYPE E", "504 MODE B", "200 STRU F", "501 STOR", "425 STOR rfc/a", "502 PORT 127,0,0,1,0,1", "502 REST 5",
		"502 APPE rfc/a", "227 PASV", "522 EPSV 2", "229 EPSV 1", "200 EPSV ALL", "503 PASV", "226 ABOR", "503 RNTO a", "550 RNFR rfc/none",
		"550 CWD rfc", `257 MKD rfc/q"d`, `550 MKD rfc/q"d`, `250 CWD rfc/q"d`, "553 MKD /-/a", "553 MKD \xff\xfe")
	if got := c.want(257, "PWD"); !strings.HasPrefix(got, `"/rfc/q""d" `) {
		t.Errorf("PWD: %s", got)
	}
	script("200 CDUP")
	c.store("../../../rfc/ a ", "12345")
	script("550 CWD  a ", "550 MKD  a /b", "550 SIZE /rfc", "550 DELE /rfc", "550 RMD /rfc", "550 MDTM none", "229 EPSV", "501 MLSD  a ", "229 EPSV", "550 STOR /rfc")
	for got, want := range map[string]string{
		c.want(213, "SIZE  a "):  `5`,
		c.want(213, "MDTM  a "):  `\d{14}`,
		c.want(250, "MLST  a "):  `facts\n type=file;size=5;modify=\d{14}; /rfc/ a \nend`,
		c.listing("MLSD"):        `type=file;size=5;modify=\d{14};  a \r\ntype=dir;modify=\d{14}; q"d\r\n`,
		c.listing("LIST -la"):    `-rw-r--r-- 1 spate spate +5 \w{3} [ \d]\d \d\d:\d\d  a \r\nd.* q"d\r\n`,
		c.listing("NLST ../rfc"): `\.\./rfc/ a \r\n\.\./rfc/q"d\r\n`,
	} {
		if !regexp.MustCompile("^" + want + "$").MatchString(got) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	script("200 OPTS MLST Size;other;", `250 RMD q"d`)
	if got := c.listing("MLSD"); got != "size=5;  a \r\n" {
		t.Errorf("with one fact, MLSD gives %q", got)
	}
	script("350 RNFR  a ", "200 NOOP", "503 RNTO b", "221 QUIT")

	c = s.dial()
	script("331 USER a", "530 PASS x", "331 USER a", "530 PASS x", "331 USER a", "421 PASS x")

	// What follows AUTH in the clear is not taken for part of the TLS session.
	c = s.dial()
	c.want(234, "AUTH TLS\r\nUSER a")
	c.Conn = textproto.NewConn(tls.Client(c.raw, unverified))
	script("503 PASS x", "503 PROT P", "200 PBSZ 4096", "536 PROT S", "504 PROT X", "200 PROT P", "534 CCC")
}
