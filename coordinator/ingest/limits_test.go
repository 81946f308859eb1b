//go:build linux

package ingest

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"spate/e2e/harness"
	"spate/internal/token"
)

func TestMain(m *testing.M) { harness.Main(m) }

// doors is a gateway in this process, so that its limits can be made small.
type doors struct {
	t                *testing.T
	token, http, ftp string
}

func openDoors(t *testing.T, c *harness.Cluster, adjust func(*Gateway)) doors {
	admin, err := token.Parse(c.CLI.Token)
	harness.Check(t, err)
	g := New(c.Coordinators()[0].Address(), admin.CA, slog.New(slog.DiscardHandler))
	adjust(g)
	mux := http.NewServeMux()
	g.Mount(mux)
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	ftp, err := g.ListenFTP("127.0.0.1:0", "", new(tls.Config))
	harness.Check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- ftp.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		harness.Check(t, <-served)
	})
	return doors{t, c.CLI.Token, web.Listener.Addr().String(), ftp.listener.Addr().String()}
}

func (d doors) send(address, text string) *bufio.Reader {
	conn, err := net.Dial("tcp", address)
	harness.Check(d.t, err)
	d.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(harness.Patience))
	fmt.Fprint(conn, text)
	return bufio.NewReader(conn)
}

// startPut announces a body, and never sends it.
func (d doors) startPut() *bufio.Reader {
	return d.send(d.http, "PUT /upload/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\nAuthorization: Bearer "+d.token+"\r\n\r\n")
}

func (d doors) logIn(then string) *bufio.Reader {
	return d.send(d.ftp, "USER a\r\nPASS "+d.token+"\r\n"+then)
}

// until returns the first line that has want.
func (d doors) until(r *bufio.Reader, want string) string {
	d.t.Helper()
	for seen := ""; ; {
		line, err := textproto.NewReader(r).ReadLine()
		if seen += line + "\n"; err != nil {
			d.t.Fatalf("%v before %q came:\n%s", err, want, seen)
		} else if strings.Contains(line, want) {
			return line
		}
	}
}

func (d doors) closes(r *bufio.Reader, want string) {
	d.t.Helper()
	d.until(r, want)
	if rest, err := io.ReadAll(r); err != nil {
		d.t.Errorf("the connection stayed open: %q, %v", rest, err)
	}
}

func TestLimits(t *testing.T) {
	c := harness.New(t, harness.Grid(1, 0, 0))
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const moment = 50 * time.Millisecond
	t.Run("a stalled upload ends", func(t *testing.T) {
		d := openDoors(t, c, func(g *Gateway) { g.timing.stall = moment })
		d.closes(d.startPut(), "nothing came for")
		control := d.logIn("EPSV\r\nSTOR a\r\n")
		d.send("127.0.0.1:"+strings.Split(d.until(control, "229 "), "|")[3], "half")
		d.until(control, "426 the transfer broke off: nothing came for")
	})
	t.Run("an upload waits only so long for its turn", func(t *testing.T) {
		d := openDoors(t, c, func(g *Gateway) { g.uploads, g.timing.turn = make(chan struct{}, 1), moment })
		d.until(d.startPut(), "100 Continue")
		d.closes(d.startPut(), "503")
		d.until(d.logIn("EPSV\r\nSTOR a\r\n"), "451 this coordinator is busy")
	})
	t.Run("a silent session ends", func(t *testing.T) {
		d := openDoors(t, c, func(g *Gateway) { g.timing.idle = moment })
		d.closes(d.logIn(""), "421 the session was idle")
		d = openDoors(t, c, func(g *Gateway) { g.timing.login = moment })
		d.closes(d.send(d.ftp, ""), "421 logging in took too long")
		if _, err := io.ReadAll(d.send(d.ftp, "AUTH TLS\r\n")); err != nil {
			t.Errorf("a client that never starts its handshake stays connected: %v", err)
		}
	})
	t.Run("commands are bounded", func(t *testing.T) {
		d := openDoors(t, c, func(*Gateway) {})
		d.closes(d.send(d.ftp, strings.Repeat("a", maxLine)), "421 a command has more than")
		d.closes(d.logIn("EPSV\r\nSTOR a\r\n"+strings.Repeat("NOOP\r\n", maxQueued+1)), "421 too many commands")
	})
	t.Run("sessions are bounded", func(t *testing.T) {
		d := openDoors(t, c, func(*Gateway) {})
		for range maxSessionsPerHost {
			d.until(d.send(d.ftp, ""), "220 ")
		}
		d.closes(d.send(d.ftp, ""), "421 too many connections")
	})
}
