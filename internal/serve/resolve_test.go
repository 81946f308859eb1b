package serve

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/link"
	"spate/internal/name"
	"spate/internal/serve/servetest"
	"spate/proto/pb"
)

func sign(release, scope name.Path, directory bool, ttl time.Duration) (target, signature string) {
	target = link.Sign(servetest.LinkKey, release, scope, 1, directory, time.Now().Add(ttl))
	return target, target[strings.Index(target, link.ParamExpires):]
}

func TestPrivateAndStagedVersionsNeedASignature(t *testing.T) {
	for kind, hide := range map[string]func(*pb.Release, *pb.Version){"private": private, "staged": staged} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			l := servetest.New(t)
			l.Publish("t", files{"in/a": []byte("secret"), "out": nil}, hide)
			s := start(t, l)
			for _, path := range []string{"/t/in/a", "/-/v/1/t/in/a", "/-/manifest/t", "/-/metalink/t/in/a"} {
				s.get(404, path)
			}
			listing, signature := sign("t", "t/in", true, time.Hour)
			s.get(200, listing)
			r := s.get(206, "/-/v/1/t/in/a?"+signature, "Range: bytes=3-")
			equal(t, "answer", r.body+" "+r.header.Get("Cache-Control"), "ret private, no-cache")
			s.get(404, "/-/v/1/t/in/none?"+signature)
			equal(t, "refusals", s.get(403, "/-/v/1/t/out?"+signature).body, s.get(403, "/-/v/1/none?"+signature).body)
			old, _ := sign("t", "t/out", false, -time.Hour)
			equal(t, "the reason", strings.Contains(s.get(403, old).body, "expired"), true)
			// A link to another release does not open one that took its place.
			other, _ := sign("t/out", "t/out", false, time.Hour)
			s.get(404, other)
		})
	}
}

func TestAServerThatMayKnowTooLittleNeverSaysNotFound(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": nil})
	node, coordinator := start(t, l), start(t, l, chooser(func(Demand) []string { return nil }).use)
	coordinator.get(404, "/none")
	coordinator.get(200, link.ReadyPath)
	start(t, l, func(cfg *Config) { cfg.Ready = func() error { return errors.New("not yet") } }).get(503, link.ReadyPath)

	l.Put(&pb.Cluster{})
	coordinator.get(503, "/none")
	coordinator.get(503, link.ReadyPath)
	coordinator.get(200, "/f")

	l.Catalog.Replace(catalog.New(0), 0)
	node.get(503, "/f")
	node.get(200, link.HealthPath)
}

func TestAVersionThatArrivesWhileItIsWaitedForIsServed(t *testing.T) {
	removed := func(r *pb.Release, v *pb.Version) { r.Live, v.RemovedAt = 0, v.CreatedAt }
	for news, before := range map[string]func(*pb.Release, *pb.Version){"promoted": staged, "made public": private, "rolled back": removed, "published": nil} {
		t.Run(news, func(t *testing.T) {
			l := servetest.New(t)
			v := l.Publish("f", files{"": nil})
			r, without := l.Catalog.State().Release("f"), servetest.New(t).Catalog.State()
			l.Catalog.Replace(without, 0)
			if before != nil {
				r, v := proto.CloneOf(r), proto.CloneOf(v)
				before(r, v)
				l.Put(r, v)
			}
			// Neither a node nor a cluster's only coordinator waits.
			for _, role := range [][]func(*Config){nil, {chooser(func(Demand) []string { return nil }).use}} {
				alone := build(t, l, role...)
				alone.timeouts.feed = time.Hour
				listen(t, alone).get(404, "/-/v/1/f")
			}
			l.Put(twoCoordinators...)
			server := build(t, l, chooser(func(Demand) []string { return nil }).use)
			server.timeouts.feed = time.Hour
			w := listen(t, server).dial(request("/-/v/1/f"))
			eventually(t, "the request waits", goroutineIn("awaitFeed"))
			l.Put(r, v)
			equal(t, "status", w.reply().status, 200)
		})
	}
}

var twoCoordinators = []proto.Message{&pb.Member{Id: "a", Role: "coordinator"}, &pb.Member{Id: "b", Role: "coordinator"}}

func TestWhatIsHiddenLooksLikeWhatNeverWas(t *testing.T) {
	l := servetest.New(t)
	l.Put(twoCoordinators...)
	l.Publish("private", files{"d/a": []byte("secret")}, private)
	l.Publish("staged", files{"d/a": []byte("secret")}, staged)
	l.Publish("removed", files{"d/a": []byte("secret")}, func(r *pb.Release, v *pb.Version) { r.Live, v.RemovedAt = 0, v.CreatedAt })
	l.Publish("expired", files{"d/a": []byte("secret")}, func(_ *pb.Release, v *pb.Version) { v.ExpiresAt = v.CreatedAt })
	server := build(t, l, chooser(func(Demand) []string { return []string{"http://node"} }).use)
	server.timeouts.feed = 5 * time.Millisecond
	s := listen(t, server)
	for _, form := range []string{
		"/%s/d", "/%s/d/a", "/-/manifest/%s", "/-/metalink/%s/d/a", "/-/v/1/%s/d/a?sig=x",
		"/-/v/1/%s/d", "/-/v/1/%s/d/a", "/-/manifest/%s?version=1", "/-/metalink/%s/d/a?version=1",
	} {
		answer := func(release string) string {
			began := time.Now()
			r := s.do(http.MethodGet, fmt.Sprintf(form, release), "If-None-Match: *", "Range: bytes=99-")
			if versioned := strings.Contains(form, "1") && !strings.Contains(form, "sig"); versioned && time.Since(began) < server.timeouts.feed {
				t.Errorf("%s is refused at once for the %s release", form, release)
			}
			r.header.Del("Date")
			return fmt.Sprint(r)
		}
		for _, release := range []string{"private", "staged", "removed", "expired"} {
			equal(t, form+" of the "+release+" release", answer(release), answer("unknown"))
		}
	}
}

func TestListings(t *testing.T) {
	l, tree := servetest.New(t), files{"d.txt": []byte("x"), `d/"a+b"`: []byte("abc")}
	for i := range 1000 {
		tree[name.Path(fmt.Sprint("many/", i))] = nil
	}
	l.Publish("g/t", tree)
	l.Publish("g/one.zip", files{"": []byte("abc")})
	s := start(t, l)
	read := func(path name.Path) (listing link.Listing) {
		check(t, json.Unmarshal([]byte(s.get(200, link.Manifest(path, 0)).body), &listing))
		return listing
	}
	sum := sha256.Sum256([]byte("abc"))
	for path, want := range map[name.Path]string{
		"g/t/d":       `{g/t/d 1 true 3 [{"a+b" 3 %x false /-/v/1/g/t/d/%%22a%%2Bb%%22}]}`,
		`g/t/d/"a+b"`: `{g/t/d/"a+b" 1 false 3 [{"a+b" 3 %x false /-/v/1/g/t/d/%%22a%%2Bb%%22}]}`,
		"g/one.zip":   `{g/one.zip 1 false 3 [{one.zip 3 %x false /-/v/1/g/one.zip}]}`,
	} {
		equal(t, string(path), fmt.Sprint(read(path)), fmt.Sprintf(want, sum))
	}
	equal(t, "files", len(read("g/t").Files), len(tree))
	s.get(404, "/-/manifest/g/t/none")
	equal(t, "a directory", strings.HasSuffix(s.get(404, "/g/t/d").body, " /-/manifest/g/t/d\n"), true)

	known := "If-None-Match: " + s.get(200, "/-/manifest/g/t").header.Get("Etag")
	s.get(304, "/-/manifest/g/t", known)
	l.Publish("g/t", tree)
	s.get(200, "/-/manifest/g/t", known)
	s.get(304, link.Manifest("g/t", 1), known)
}

func TestRedirectsNameTheVersionItsMirrorsAndItsDigest(t *testing.T) {
	l := servetest.New(t)
	l.Publish("a b", files{"": []byte("abc")})
	l.Publish("p", files{"": nil}, private)
	var log bytes.Buffer
	s := start(t, l, chooser(func(Demand) []string { return []string{"http://n1", "http://n2/x&y"} }).use,
		func(cfg *Config) { cfg.AccessLog = slog.New(slog.NewTextHandler(&log, nil)) })
	h := s.get(302, "/a%20b?x=1", "Accept: application/metalink4+xml").header
	for key, want := range map[string]string{
		"Location":      "http://n1/-/v/1/a%20b",
		"Link":          "<http://n2/x&y/-/v/1/a%20b>; rel=duplicate; pri=1",
		"Digest":        "SHA-256=ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=",
		"Repr-Digest":   "sha-256=:ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=:",
		"Cache-Control": "no-store",
	} {
		equal(t, key, h.Get(key), want)
	}
	signed, signature := sign("p", "p", false, time.Hour)
	equal(t, "signed", s.get(302, signed).header.Get("Location"), "http://n1"+signed)

	var document metalinkDocument
	check(t, xml.Unmarshal([]byte(s.get(200, link.Metalink("p", 1)+"&"+signature).body), &document))
	equal(t, "metalink", fmt.Sprint(document.File.URLs), fmt.Sprintf("[{1 http://n1%s} {2 http://n2/x&y%[1]s}]", signed))

	_ = s.Shutdown(t.Context())
	if text := log.String(); !strings.Contains(text, "status=302") || strings.Contains(text, "sig=") {
		t.Errorf("the access log should have the redirects and no signature:\n%s", text)
	}
}

func TestANodeThatCannotGetAVersionSendsItsClientsElsewhere(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": nil})
	s := start(t, l, trustLoopback, func(cfg *Config) {
		cfg.Elsewhere = func(*pb.Version) (string, bool) { return "http://other/", true }
	})
	equal(t, "file", s.get(302, "/f").header.Get("Location"), "http://other/-/v/1/f")
	equal(t, "listing", s.get(302, "/-/manifest/f").header.Get("Location"), "http://other/-/manifest/f?version=1")
	s.get(200, "/f", "X-Forwarded-Proto: https")
}
