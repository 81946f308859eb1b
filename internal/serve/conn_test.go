package serve

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"spate/internal/chunk"
	"spate/internal/link"
	"spate/internal/name"
	"spate/internal/serve/servetest"
)

func TestPipelinedAndOldRequestsAreFramed(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": []byte("abc")})
	s := start(t, l)
	w := s.dial(request("/-/manifest/f") + "\r\n" + request("/none") +
		"GET /f HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /-/manifest/f HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
	chunked, missing, kept, last := w.reply(), w.reply(), w.reply(), w.reply()
	equal(t, "miss", missing.status, 404)
	equal(t, "HTTP/1.0", kept.body+" "+kept.header.Get("Connection"), "abc keep-alive")
	equal(t, "a listing that the close ends", last.body, chunked.body)
	metalink := s.dial("GET /-/metalink/f HTTP/1.0\r\n\r\n").reply().body
	equal(t, "a metalink for no Host", strings.Contains(metalink, ">"+s.url+"/-/v/1/f<"), true)
}

func TestAnHTTPSClientLearnsThatThePortIsPlain(t *testing.T) {
	s := start(t, servetest.New(t))
	response, err := s.client.Get("https://" + s.addr + link.HealthPath)
	if err == nil {
		_ = response.Body.Close()
	}
	equal(t, "a scheme mismatch", errors.Is(err, http.ErrSchemeMismatch), true)
}

func TestNothingAfterABodyOrABadRequestIsTakenForARequest(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": nil})
	s := start(t, l)
	const get = "GET /f HTTP/1.1\r\nHost: h\r\n"
	for text, want := range map[string]int{
		get + "Content-Length: 28\r\n\r\n":                                                   200,
		get + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n":                                  200,
		"GET /f HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\nx":            200,
		get + "Connection: close\r\n\r\n":                                                    200,
		get + "Content-Length : 28\r\n\r\n":                                                  400,
		get + "Content-Length: 0\r\nContent-Length: 28\r\n\r\n":                              400,
		get + "Host: other\r\n\r\n":                                                          400,
		"GET /f HTTP/1.1\r\n\r\n":                                                            400,
		"PRI * HTTP/2.0\r\n\r\n":                                                             400,
		"GET /%zz HTTP/1.1\r\nHost: h\r\n\r\n":                                               400,
		"PUT /f HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 9999\r\n\r\n": 405,
		get + "X: " + strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n":                     431,
	} {
		w := s.dial(text + request("/f"))
		equal(t, text[:min(len(text), 70)], w.reply().status, want)
		check(t, w.Conn.(*net.TCPConn).CloseWrite())
		w.awaitClose()
	}
}

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": []byte("x")})
	s := start(t, l, hooked{Library: l, open: func(context.Context, chunk.Ref) error { panic("boom") }}.use)
	s.dial(request("/f")).awaitClose()
	s.get(200, link.HealthPath)
	equal(t, "pins", l.Pins.Load(), 0)
}

// gated serves "f", whose chunk opens only when the gate does.
func gated(t *testing.T) (s *site, gate chan struct{}) {
	l, gate := servetest.New(t), make(chan struct{})
	l.Publish("f", files{"": []byte("x")})
	return start(t, l, hooked{Library: l, open: func(ctx context.Context, _ chunk.Ref) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}}.use), gate
}

func (s *site) awaitOpen(n int64) {
	s.t.Helper()
	eventually(s.t, "so many downloads are open", func() bool { return s.Stats().Open == n })
}

func TestAWaitEndsOnlyForTheClientThatLeft(t *testing.T) {
	t.Parallel()
	s, gate := gated(t)
	stays := s.dial(request("/f"))
	s.awaitOpen(1)
	leaves := s.dial(request("/f"))
	s.awaitOpen(2)
	check(t, leaves.Close())
	s.awaitOpen(1)
	close(gate)
	equal(t, "body", stays.reply().body, "x")
	_, err := io.WriteString(stays, request("/f"))
	check(t, err)
	equal(t, "the next body", stays.reply().body, "x")
	equal(t, "the wait was measured", s.Stats().DiskWait >= watchAfter, true)
}

func TestShutdownLetsDownloadsFinish(t *testing.T) {
	s, gate := gated(t)
	idle, busy := s.dial(request(link.HealthPath)), s.dial(request("/f"))
	idle.reply()
	s.awaitOpen(1)
	stopped := make(chan error)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	idle.awaitClose()
	close(gate)
	equal(t, "body", busy.reply().body, "x")
	check(t, <-stopped)
}

func TestShutdownAnswersAFirstRequestThatWasOnItsWay(t *testing.T) {
	server := build(t, servetest.New(t))
	server.timeouts.last = time.Minute
	s := listen(t, server)
	early, idle := s.dial(""), s.dial(request(link.HealthPath))
	idle.reply() // so the connection before it has been accepted
	stopped := make(chan error)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	idle.awaitClose()
	_, err := io.WriteString(early, request("/none"))
	check(t, err)
	equal(t, "status", early.reply().status, 404)
	early.awaitClose()
	check(t, <-stopped)
}

func TestShutdownCutsOffWhatOutlastsIt(t *testing.T) {
	s, _ := gated(t)
	s.dial(request("/f"))
	s.awaitOpen(1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "cancelled", errors.Is(s.Shutdown(ctx), context.Canceled), true)
	equal(t, "open", s.Stats().Open, 0)
}

func TestAStalledDownloadIsClosedAndWasCountedAsItMoved(t *testing.T) {
	l := servetest.New(t)
	publishRepeats(l, "f", 64)
	server := build(t, l)
	server.timeouts.stall = 100 * time.Millisecond
	s := listen(t, server)
	w := s.dial(request("/f"))
	eventually(t, "it is closed", func() bool { return s.Stats().Responses[2] == 1 })
	r := w.reply()
	equal(t, "cut short", errors.Is(r.err, io.ErrUnexpectedEOF), true)
	equal(t, "sent", s.Stats().Sent, int64(len(r.body)))
}

// publishRepeats publishes a file of many MiB that takes one on disk.
func publishRepeats(l *servetest.Library, release name.Path, mebibytes int) {
	m := l.Cut(files{"": servetest.Bytes(1 << 20)}, 1<<20, 1)
	m.Files[0].Extents, m.Files[0].Size = slices.Repeat(m.Files[0].Extents, mebibytes), int64(mebibytes)<<20
	l.PublishManifest(release, m)
}

func TestOnlyConnectionsThatDoNothingAreClosed(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": servetest.Bytes(5000)})
	synctest.Test(t, func(t *testing.T) {
		s := build(t, l)
		closesAfter := func(want time.Duration, text string, act func(net.Conn)) {
			t.Helper()
			client, server := net.Pipe()
			s.start(server)
			if text != "" {
				_, _ = io.WriteString(client, text)
			}
			act(client)
			began := time.Now()
			_, _ = io.Copy(io.Discard, client)
			equal(t, text, time.Since(began), want)
			s.running.Wait()
		}
		closesAfter(s.timeouts.header, "", func(net.Conn) {})
		closesAfter(s.timeouts.header+lingerFor, "GET /f HT", func(net.Conn) {})
		closesAfter(s.timeouts.idle, request("/f"), func(client net.Conn) {
			for range 50 {
				time.Sleep(s.timeouts.stall - time.Second)
				_, err := io.ReadFull(client, make([]byte, 100))
				check(t, err)
			}
		})
		closesAfter(0, request("/f"), func(net.Conn) { time.Sleep(2 * s.timeouts.stall) })
	})
}
