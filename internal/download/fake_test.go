package download

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"spate/internal/link"
	"spate/internal/name"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// quick never mistakes a busy machine for a fault. Tests of stalls shorten it.
var quick = timing{rest: 5 * time.Millisecond, slow: time.Hour, stall: time.Hour, refresh: time.Hour, patience: time.Minute}

// fault may answer a request in a server's place, and then reports true.
type fault func(w http.ResponseWriter, r *http.Request, data []byte) bool

type fakeServer struct {
	*httptest.Server
	fault           atomic.Pointer[fault]
	requests, conns atomic.Int64
}

func (s *fakeServer) inject(f fault) { s.fault.Store(&f) }

// fakeCluster serves version 7 of "games/x". A file release has the one key "".
type fakeCluster struct {
	files       map[string][]byte
	listing     link.Listing
	listings    atomic.Int64
	coordinator *fakeServer
	nodes       []*fakeServer
	offered     atomic.Pointer[[]*fakeServer]
}

func newCluster(t testing.TB, nodes int, files map[string][]byte) *fakeCluster {
	_, single := files[""]
	c := &fakeCluster{files: files, listing: link.Listing{Name: "games/x", Version: 7, Tree: !single}}
	for path, data := range files {
		c.listing.Files = append(c.listing.Files, link.ListedFile{
			Path: cmp.Or(path, "x"), Size: int64(len(data)), SHA256: fmt.Sprintf("%x", sha256.Sum256(data)),
			Executable: strings.HasSuffix(path, ".sh"),
		})
	}
	c.coordinator = c.serve(t, true)
	for range nodes {
		c.nodes = append(c.nodes, c.serve(t, false))
	}
	c.offer(c.nodes...)
	return c
}

func (c *fakeCluster) offer(nodes ...*fakeServer) { c.offered.Store(&nodes) }

func (c *fakeCluster) serve(t testing.TB, redirects bool) *fakeServer {
	s := &fakeServer{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked, _ := link.Parse(r.URL)
		if asked.Kind == link.KindManifest {
			c.listings.Add(1)
			_ = json.NewEncoder(w).Encode(c.listing)
			return
		}
		s.requests.Add(1)
		rel, _ := asked.Path.Rel("games/x")
		data, ok := c.files[string(rel)]
		switch f, nodes := s.fault.Load(), *c.offered.Load(); {
		case !ok || asked.Version != 7:
			http.NotFound(w, r)
		case f != nil && (*f)(w, r, data):
		case redirects && len(nodes) > 0:
			for _, node := range nodes[1:] {
				w.Header().Add("Link", fmt.Sprintf("<%s%s>; rel=duplicate; pri=2", node.URL, r.RequestURI))
			}
			http.Redirect(w, r, nodes[0].URL+r.RequestURI, http.StatusFound)
		default:
			serveBytes(w, r, data)
		}
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.conns.Add(1)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func serveBytes(w http.ResponseWriter, r *http.Request, data []byte) {
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// cutWriter passes on left bytes, calls then, and breaks the connection.
type cutWriter struct {
	http.ResponseWriter
	left int
	then func()
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; n < len(p) {
		w.ResponseWriter.(http.Flusher).Flush()
		w.then()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func breakAfter(n int) fault {
	return func(w http.ResponseWriter, r *http.Request, data []byte) bool {
		serveBytes(&cutWriter{w, n, func() {}}, r, data)
		return true
	}
}

func hangAfter(n int) fault {
	return func(w http.ResponseWriter, r *http.Request, data []byte) bool {
		serveBytes(&cutWriter{w, n, func() { <-r.Context().Done() }}, r, data)
		return true
	}
}

func answer(code int) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ []byte) bool {
		http.Error(w, "the reason", code)
		return true
	}
}

func wrongBytes(w http.ResponseWriter, r *http.Request, data []byte) bool {
	serveBytes(w, r, make([]byte, len(data)))
	return true
}

func (c *fakeCluster) open(t testing.TB, opts Options) *Job {
	t.Helper()
	opts.timing = cmp.Or(opts.timing, quick)
	job, err := Open(t.Context(), c.coordinator.URL+link.Live(name.Path(c.listing.Name)), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(job.Close)
	return job
}

// fetch downloads to out, and checks that it holds the release and nothing else.
func (c *fakeCluster) fetch(t testing.TB, out string, opts Options) Progress {
	t.Helper()
	job := c.open(t, opts)
	if err := job.Run(t.Context(), filepath.Join(out, "x")); err != nil {
		t.Fatal(err)
	}
	for path, want := range c.files {
		if got, err := os.ReadFile(filepath.Join(out, "x", path)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%q differs: %v", path, err)
		}
	}
	if found := filesIn(out); len(found) != len(c.files) {
		t.Fatalf("OUT holds %q", found)
	}
	p := job.Progress()
	if p.Done != job.Size || p.Files != int64(len(c.files)) {
		t.Fatalf("progress ends at %+v of %d bytes", p, job.Size)
	}
	return p
}

func filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(data)
	return data
}

func bigFile() map[string][]byte { return map[string][]byte{"": random(3*pieceSize + 5)} }

func smallTree(n int) map[string][]byte {
	files := map[string][]byte{}
	for i := range n {
		files[fmt.Sprintf("d%d/f%d", i%7, i)] = random(1000 + i)
	}
	return files
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
