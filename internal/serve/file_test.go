package serve

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"spate/internal/chunk"
	"spate/internal/link"
	"spate/internal/name"
	_ "spate/internal/seeded"
	"spate/internal/serve/servetest"
	"spate/proto/pb"
)

func TestFilesOfEverySizeAndNameShareOneConnection(t *testing.T) {
	l, tree := servetest.New(t), files{}
	for _, size := range []int{0, 1, smallBody, smallBody + 1, bufferSize, chunk.MaxSize + 1} {
		tree[name.Path(fmt.Sprintf(`%d +%%#?;'"游戏/index.html`, size))] = servetest.Bytes(size)
	}
	l.Publish("t", tree)
	s := start(t, l)
	w, total := s.dial(""), 0
	for path, data := range tree {
		_, err := io.WriteString(w, request(link.Live("t/"+path)))
		check(t, err)
		r := w.reply()
		equal(t, string(path), r.body == string(data), true)
		equal(t, "ETag", r.header.Get("Etag"), fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		total += len(data)
	}
	eventually(t, "all is let go", func() bool { return l.Pins.Load() == 0 && s.Stats().Open == 0 })
	equal(t, "sent", s.Stats().Sent, int64(total))
}

func TestRangesOfAFragmentedFileMatchItsBytes(t *testing.T) {
	l, data := servetest.New(t), string(servetest.Bytes(300_000))
	l.PublishManifest("f", l.Cut(files{"": []byte(data)}, 7001, 4))
	s := start(t, l)
	rapid.Check(t, func(t *rapid.T) {
		var ranges, want, got []string
		parts := rapid.IntRange(1, 3).Draw(t, "parts")
		for range parts {
			from := rapid.IntRange(0, len(data)-1).Draw(t, "from")
			length := rapid.IntRange(1, len(data)/parts).Draw(t, "length")
			ranges = append(ranges, fmt.Sprintf("%d-%d", from, from+length-1))
			want = append(want, data[from:min(from+length, len(data))])
		}
		r := s.get(206, "/f", "Range: bytes="+strings.Join(ranges, ","))
		if _, params, _ := mime.ParseMediaType(r.header.Get("Content-Type")); parts > 1 {
			reader := multipart.NewReader(strings.NewReader(r.body), params["boundary"])
			for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
				text, _ := io.ReadAll(part)
				got = append(got, string(text))
			}
		} else {
			got = append(got, r.body)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("wrong bytes for %v", ranges)
		}
	})
}

func TestConditionsAndOddRanges(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": []byte("0123456789")})
	s := start(t, l)
	h := s.get(200, "/f").header
	etag, date := h.Get("Etag"), h.Get("Last-Modified")
	equal(t, "Last-Modified", date, "Thu, 01 Jan 2026 00:00:00 GMT")
	equal(t, "suffix", s.get(206, "/f", "Range: bytes=-3").body, "789")
	equal(t, "416", s.get(416, "/f", "Range: bytes=10-").header.Get("Content-Range"), "bytes */10")
	s.get(206, "/f", "Range: bytes=4-", "If-Range: "+etag)
	s.get(206, "/f", "Range: bytes=4-", "If-Range: "+date)
	s.get(200, "/f", "Range: bytes=4-", `If-Range: "other"`)
	s.get(200, "/f", "Range: lines=1-2")
	s.get(200, "/f", "Range: bytes=0-0"+strings.Repeat(",20-20", maxRanges))
	s.get(304, "/f", "If-None-Match: "+etag)
	s.get(304, "/f", "If-Modified-Since: "+date)
	equal(t, "the unit in capitals", s.get(206, "/f", "Range: Bytes=-03").body, "789")
	equal(t, "an empty suffix beside a range", s.get(206, "/f", "Range: bytes=0-0, -0").body, "0")
	for condition, status := range map[string]int{`If-Match: "other"`: 412, "Range: bytes=10-": 416, "Range: bytes=-0": 416} {
		h := s.get(status, "/-/v/1/f", condition).header
		equal(t, condition, h.Get("Cache-Control")+h.Get("Digest")+h.Get("Repr-Digest"), "no-store")
	}
	head := s.do(http.MethodHead, "/f", "Range: bytes=1-2")
	equal(t, "HEAD", head.header.Get("Content-Length")+head.body, "10")
	equal(t, "PUT", s.do(http.MethodPut, "/f").status, 405)
	equal(t, "preflight", s.do(http.MethodOptions, "/f").header.Get("Access-Control-Allow-Origin"), "*")
}

func TestARollbackIsNewsToAClientWithTheLaterVersion(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": []byte("old")}, func(_ *pb.Release, v *pb.Version) {
		v.LiveAt = timestamppb.New(v.CreatedAt.AsTime().AddDate(0, 0, 5))
	})
	s := start(t, l)
	s.get(304, "/f", "If-Modified-Since: Thu, 01 Jan 2026 00:00:00 GMT")
	s.get(200, "/f", "If-Modified-Since: Fri, 02 Jan 2026 00:00:00 GMT")
	s.get(304, "/f", "If-Modified-Since: Fri, 09 Jan 2026 00:00:00 GMT")
	s.get(412, "/f", "Range: bytes=1-", "If-Unmodified-Since: Fri, 02 Jan 2026 00:00:00 GMT")
}

func TestADateThatTwoVersionsShareVouchesForNeither(t *testing.T) {
	l := servetest.New(t)
	first := l.Publish("f", files{"": []byte("old")})
	s := start(t, l)
	date := s.get(200, "/f").header.Get("Last-Modified")
	l.Publish("f", files{"": []byte("new")}, func(_ *pb.Release, v *pb.Version) { v.CreatedAt, v.LiveAt = first.CreatedAt, first.LiveAt })
	for _, path := range []string{"/f", "/-/v/2/f"} {
		s.get(200, path, "If-Modified-Since: "+date)
		s.get(200, path, "Range: bytes=1-", "If-Range: "+date)
		s.get(412, path, "Range: bytes=1-", "If-Unmodified-Since: "+date)
		s.get(206, path, "Range: bytes=1-", "If-Range: "+s.get(200, path).header.Get("Etag"))
	}
}

func TestTypesAndCaching(t *testing.T) {
	l := servetest.New(t)
	l.Publish("t", files{"a.HTML": nil, "a.svg": nil, "a.zip": nil, "a": []byte("<html>")})
	l.Publish("brief", files{"": nil}, func(_ *pb.Release, v *pb.Version) { v.ExpiresAt = timestamppb.New(time.Now().Add(999 * time.Second)) })
	s := start(t, l)
	for path, want := range map[string]string{
		"/t/a.HTML":      "text/html; charset=utf-8|sandbox allow-downloads|no-cache",
		"/t/a.svg":       "image/svg+xml|sandbox allow-downloads|no-cache",
		"/t/a":           "application/octet-stream||no-cache",
		"/-/v/1/t/a.zip": "application/zip||public, max-age=86400, s-maxage=60, immutable",
		"/-/v/1/brief":   "application/octet-stream||public, max-age=9",
	} {
		h := s.get(200, path).header
		if got := h.Get("Content-Type") + "|" + h.Get("Content-Security-Policy") + "|" + h.Get("Cache-Control"); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
		equal(t, "sniffing", h.Get("X-Content-Type-Options"), "nosniff")
	}
}

func TestAChunkThatCannotBeHadIsNeverACompleteDownload(t *testing.T) {
	l := servetest.New(t)
	for _, extent := range []int{5000, 100_000} {
		data := servetest.Bytes(2 * extent)
		m := l.Cut(files{"": data}, extent, 2)
		l.PublishManifest("f", m)
		s := start(t, l, hooked{Library: l, open: func(_ context.Context, ref chunk.Ref) error {
			if ref == m.Chunks[1] {
				return errors.New("no source")
			}
			return nil
		}}.use)
		if r := s.do(http.MethodGet, "/f"); r.err == nil || r.body != string(data[:extent]) {
			t.Errorf("got %d bytes and %v; want the first extent and an error", len(r.body), r.err)
		}
		for _, ranges := range []string{"-1", "-1,-2"} {
			h := s.get(503, "/f", "Range: bytes="+ranges).header
			equal(t, "headers of a 503", h.Get("Etag")+h.Get("Content-Range")+h.Get("Retry-After"), "1")
		}
	}
}

func TestChunksAreWantedInOrderBeforeTheyAreOpened(t *testing.T) {
	l := servetest.New(t)
	m := l.Cut(files{"": servetest.Bytes(4000)}, 1000, 4)
	l.PublishManifest("f", m)
	events := make(chan string, 16)
	s := start(t, l, hooked{l,
		func(_ context.Context, ref chunk.Ref) error {
			events <- fmt.Sprint("open", slices.Index(m.Chunks, ref), " pins", l.Pins.Load())
			return nil
		},
		func(ref chunk.Ref) { events <- fmt.Sprint("want", slices.Index(m.Chunks, ref)) },
	}.use)
	s.get(206, "/f", "Range: bytes=1500-2500")
	equal(t, "calls", len(events), 4)
	equal(t, "order", strings.Join([]string{<-events, <-events, <-events, <-events}, ","), "want1,want2,open1 pins1,open2 pins1")
}

func TestOnlyTheStartOfAFileCountsAsADownload(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": servetest.Bytes(3 << 20)})
	s := start(t, l)
	s.do(http.MethodHead, "/f")
	s.get(416, "/f", "Range: bytes=9999999-")
	sent := len(s.get(200, "/f").body)
	for _, ranges := range []string{"0-0", "-100", "0-1048575", "1048576-", "0-9,20-29"} {
		sent += len(s.get(206, "/f", "Range: bytes="+ranges).body)
	}
	eventually(t, "the responses end", func() bool { return s.Stats().Open == 0 })
	counts := s.TakeCounts()
	if len(counts) != 1 || counts[0].Downloads != 2 || counts[0].Bytes != int64(sent) || counts[0].Release != "f" || string(counts[0].Client) != "\x7f\x00\x00\x01" {
		t.Errorf("got %v, want 2 downloads and %d bytes", counts, sent)
	}
	equal(t, "counts left", len(s.TakeCounts()), 0)
}

func TestCountsStayBoundedAndLoseNothing(t *testing.T) {
	s, addr := new(Server), netip.MustParseAddr("10.0.0.0")
	for range 3 * maxCountedClients {
		addr = addr.Next()
		s.counts.add(countKey{"f", addr}, 1, 1)
	}
	counts, total := s.TakeCounts(), int64(0)
	for _, c := range counts {
		total += c.Downloads
	}
	equal(t, "entries", len(counts), maxCountedClients+1)
	equal(t, "downloads", total, 3*maxCountedClients)
}
