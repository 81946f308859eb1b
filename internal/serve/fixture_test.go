package serve

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"spate/internal/chunk"
	"spate/internal/serve/servetest"
	"spate/internal/store"
	"spate/proto/pb"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/minio/md5-simd.(*md5Server).process"))
}

type files = servetest.Files

// site is a server on loopback.
type site struct {
	*Server
	t      testing.TB
	addr   string
	url    string
	client *http.Client
}

func start(t testing.TB, l *servetest.Library, edits ...func(*Config)) *site {
	return listen(t, build(t, l, edits...))
}

func build(t testing.TB, l *servetest.Library, edits ...func(*Config)) *Server {
	cfg := Config{Catalog: l.Catalog, Content: l, Log: slog.New(slog.DiscardHandler)}
	for _, edit := range edits {
		edit(&cfg)
	}
	s, err := New(cfg)
	check(t, err)
	return s
}

func listen(t testing.TB, s *Server) *site {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	served := make(chan error)
	go func() { served <- s.Serve(l) }()
	client := &http.Client{
		Transport:     new(http.Transport),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(func() {
		client.CloseIdleConnections()
		_ = s.Shutdown(t.Context()) // which has ended
		check(t, <-served)
	})
	return &site{s, t, l.Addr().String(), "http://" + l.Addr().String(), client}
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error // in reading the body
}

// do sends a request whose headers are given as "Key: value".
func (s *site) do(method, path string, headers ...string) reply {
	s.t.Helper()
	r, err := http.NewRequest(method, s.url+path, nil)
	check(s.t, err)
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		r.Header.Add(key, value)
	}
	response, err := s.client.Do(r)
	check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), err}
}

// get fails the test unless the answer is whole and has the given status.
func (s *site) get(status int, path string, headers ...string) reply {
	s.t.Helper()
	r := s.do(http.MethodGet, path, headers...)
	if r.status != status || r.err != nil {
		s.t.Fatalf("%s %q: got %d %.80q, %v; want %d", path, headers, r.status, r.body, r.err, status)
	}
	return r
}

// wire is a connection on which a test writes requests by hand.
type wire struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func (s *site) dial(text string) *wire {
	c, err := net.Dial("tcp", s.addr)
	check(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	check(s.t, c.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(c, text)
	check(s.t, err)
	return &wire{c, s.t, bufio.NewReaderSize(c, 512)}
}

func (w *wire) reply() reply {
	w.t.Helper()
	response, err := http.ReadResponse(w.reader, nil)
	check(w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body), err}
}

func (w *wire) awaitClose() {
	w.t.Helper()
	if b, err := w.reader.ReadByte(); err != io.EOF {
		w.t.Fatalf("got %q, %v; want the connection closed", b, err)
	}
}

func request(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: h\r\n\r\n" }

// hooked is content that calls back before it opens or prefetches.
type hooked struct {
	*servetest.Library
	open     func(context.Context, chunk.Ref) error
	prefetch func(chunk.Ref)
}

func (h hooked) use(cfg *Config) { cfg.Content = h }

func (h hooked) Open(ctx context.Context, ref chunk.Ref) (*store.Handle, error) {
	if err := h.open(ctx, ref); err != nil {
		return nil, err
	}
	return h.Library.Open(ctx, ref)
}

func (h hooked) Prefetch(ref chunk.Ref) {
	if h.prefetch != nil {
		h.prefetch(ref)
	}
}

// chooser is a Redirector made of a function.
type chooser func(Demand) []string

func (c chooser) Choose(_ context.Context, d Demand) []string { return c(d) }
func (c chooser) use(cfg *Config)                             { cfg.Redirector = c }

func private(r *pb.Release, _ *pb.Version) { r.Private = true }
func staged(r *pb.Release, v *pb.Version)  { r.Live, v.LiveAt = v.Number-1, nil }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

// goroutineIn is the condition that some goroutine is in the named function.
func goroutineIn(function string) func() bool {
	return func() bool {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		return strings.Contains(stacks.String(), function)
	}
}
