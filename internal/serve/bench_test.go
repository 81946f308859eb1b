package serve

import (
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"

	"spate/internal/name"
	"spate/internal/serve/servetest"
	"spate/proto/pb"
)

// BenchmarkRequest includes its client, which shares the process.
func BenchmarkRequest(b *testing.B) {
	l, large := servetest.New(b), files{"": servetest.Bytes(64 << 20)}
	l.Put(&pb.Setting{Key: "client.requests", Value: "0"})
	l.Publish("16KiB", files{"": servetest.Bytes(16 << 10)})
	l.Publish("64MiB", large)
	l.PublishManifest("64MiB-in-64KiB-extents", l.Cut(large, 64<<10, 5))
	run := func(s *site, path name.Path) func(*testing.B) {
		return func(b *testing.B) {
			w, text, buffer := s.dial(""), []byte(request("/"+string(path))), make([]byte, 256<<10)
			for b.ReportAllocs(); b.Loop(); {
				_, _ = w.Write(text)
				response, err := http.ReadResponse(w.reader, nil)
				check(b, err)
				n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
				check(b, errors.Join(err, response.Body.Close()))
				b.SetBytes(n)
			}
		}
	}
	nodes := chooser(func(Demand) []string { return []string{"http://a", "http://b", "http://c", "http://d", "http://e"} })
	b.Run("redirect", run(start(b, l, nodes.use), "64MiB"))
	for _, path := range []name.Path{"16KiB", "64MiB", "64MiB-in-64KiB-extents"} {
		b.Run(string(path), run(start(b, l), path))
	}
}

// BenchmarkOpenDownloads reports the memory that a slow download holds, with its
// client's share.
func BenchmarkOpenDownloads(b *testing.B) {
	const downloads = 400
	l := servetest.New(b)
	publishRepeats(l, "f", 64)
	inUse := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapInuse + m.StackInuse)
	}
	for b.Loop() {
		s, before := start(b, l), inUse()
		var clients []net.Conn
		for range downloads {
			clients = append(clients, s.dial(request("/f")))
		}
		s.awaitOpen(downloads)
		b.ReportMetric((inUse()-before)/downloads, "B/download")
		for _, c := range clients {
			_ = c.Close()
		}
		s.awaitOpen(0)
	}
}
