package download

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"spate/internal/cluster"
	"spate/internal/link"
	_ "spate/internal/seeded"
)

func TestLargeFileComesFromSeveralNodesAtOnce(t *testing.T) {
	c := newCluster(t, 3, bigFile())
	var asked atomic.Int64
	all := make(chan struct{})
	for _, node := range c.nodes {
		var first atomic.Bool
		node.inject(func(http.ResponseWriter, *http.Request, []byte) bool {
			if !first.Swap(true) && asked.Add(1) == 3 {
				close(all)
			}
			<-all
			return false
		})
	}
	if p := c.fetch(t, t.TempDir(), Options{}); p.Fetched != p.Done {
		t.Errorf("fetched %d bytes for %d", p.Fetched, p.Done)
	}
}

func TestTreeSkipsTheRedirectAndKeepsConnections(t *testing.T) {
	c := newCluster(t, 1, smallTree(600))
	c.fetch(t, t.TempDir(), Options{})
	if listings, redirects := c.listings.Load(), c.coordinator.requests.Load(); listings != 1 || redirects > smallRequests {
		t.Errorf("%d listings and %d redirects", listings, redirects)
	}
	if conns := c.nodes[0].conns.Load(); conns > 200 {
		t.Errorf("%d connections for 600 files", conns)
	}
}

func TestCoordinatorServesWhenThereIsNoNode(t *testing.T) {
	newCluster(t, 0, bigFile()).fetch(t, t.TempDir(), Options{})
}

func TestOneFaultyNodeIsLeftBehind(t *testing.T) {
	stalls, slow := quick, quick
	stalls.slow, stalls.stall, stalls.rest = 20*time.Millisecond, 100*time.Millisecond, 200*time.Millisecond
	slow.slow, slow.rest = 20*time.Millisecond, 200*time.Millisecond
	for name, test := range map[string]struct {
		fault  fault
		timing timing
	}{
		"breaks off":  {breakAfter(700), quick},
		"stalls":      {hangAfter(700), stalls},
		"is outpaced": {hangAfter(0), slow},
		"fails":       {answer(http.StatusInternalServerError), quick},
		"is behind":   {answer(http.StatusNotFound), quick},
		"lies":        {wrongBytes, quick},
		"ignores Range": {func(w http.ResponseWriter, _ *http.Request, data []byte) bool {
			_, _ = w.Write(data)
			return true
		}, quick},
	} {
		t.Run(name, func(t *testing.T) {
			files := smallTree(20)
			// Outpacing needs a rival that has sent as much. If the hanging node got
			// every part of a big file, only the stall limit, which is off, would end it.
			if test.timing != slow {
				files["big"] = bigFile()[""]
			}
			c := newCluster(t, 2, files)
			c.nodes[0].inject(test.fault)
			c.fetch(t, t.TempDir(), Options{timing: test.timing})
			if c.nodes[0].requests.Load() == 0 {
				t.Error("the faulty node was never asked")
			}
		})
	}
}

func TestStalledOnlyNodeIsAskedAgainForTheRest(t *testing.T) {
	c := newCluster(t, 1, map[string][]byte{"": random(5000)})
	c.nodes[0].inject(hangAfter(2000))
	stalls := quick
	stalls.slow, stalls.stall = 20*time.Millisecond, 50*time.Millisecond
	if p := c.fetch(t, t.TempDir(), Options{timing: stalls}); p.Fetched != 5000 {
		t.Errorf("fetched %d bytes", p.Fetched)
	}
}

func TestCoordinatorIsAskedAgainWhenNodesDie(t *testing.T) {
	c := newCluster(t, 2, bigFile())
	c.offer(c.nodes[0])
	c.nodes[0].inject(func(http.ResponseWriter, *http.Request, []byte) bool {
		c.offer(c.nodes[1])
		panic(http.ErrAbortHandler)
	})
	c.fetch(t, t.TempDir(), Options{})
}

func TestNodesCarryOnWithoutTheCoordinator(t *testing.T) {
	c := newCluster(t, 1, smallTree(200))
	var once atomic.Bool
	c.nodes[0].inject(func(w http.ResponseWriter, r *http.Request, data []byte) bool {
		c.coordinator.inject(answer(http.StatusBadGateway))
		return !once.Swap(true) && breakAfter(1)(w, r, data)
	})
	c.fetch(t, t.TempDir(), Options{})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, who := range []string{"coordinator", "node"} {
		t.Run(who, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1, map[string][]byte{"": random(10)})
			var refused atomic.Pointer[time.Time]
			map[string]*fakeServer{"coordinator": c.coordinator, "node": c.nodes[0]}[who].inject(
				func(w http.ResponseWriter, r *http.Request, data []byte) bool {
					if refused.CompareAndSwap(nil, new(time.Now())) {
						w.Header().Set("Retry-After", "1")
						return answer(http.StatusTooManyRequests)(w, r, data)
					}
					if waited := time.Since(*refused.Load()); waited < time.Second {
						t.Errorf("asked again after %s", waited)
					}
					return false
				})
			c.fetch(t, t.TempDir(), Options{})
		})
	}
}

func TestRefusedLinkIsSignedAgainOnce(t *testing.T) {
	c := newCluster(t, 2, smallTree(50))
	for _, s := range append(slices.Clone(c.nodes), c.coordinator) {
		s.inject(func(w http.ResponseWriter, r *http.Request, data []byte) bool {
			return r.URL.Query().Get(link.ParamSignature) != "fresh" && answer(http.StatusForbidden)(w, r, data)
		})
	}
	var signings atomic.Int64
	c.fetch(t, t.TempDir(), Options{Renew: func(_ context.Context, v cluster.Version) (string, error) {
		signings.Add(1)
		if v != 7 {
			t.Errorf("signed version %d", v)
		}
		return c.coordinator.URL + link.Manifest("games/x", v) + "&sig=fresh", nil
	}})
	if signings.Load() != 1 {
		t.Errorf("signed %d times", signings.Load())
	}
}

func TestHopelessDownloadsFailAndLeaveNoWrongFile(t *testing.T) {
	impatient := quick
	impatient.patience = 100 * time.Millisecond
	for name, test := range map[string]struct {
		fault  fault
		timing timing
		want   string
	}{
		"removed":     {answer(http.StatusNotFound), quick, "404 Not Found: the reason"},
		"expired":     {answer(http.StatusForbidden), quick, "403 Forbidden: the reason"},
		"down":        {answer(http.StatusServiceUnavailable), impatient, ErrUnavailable.Error()},
		"all are bad": {wrongBytes, quick, errMismatch.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			c, out := newCluster(t, 0, map[string][]byte{"": random(smallFile + 1)}), filepath.Join(t.TempDir(), "x")
			c.coordinator.inject(test.fault)
			err := c.open(t, Options{timing: test.timing}).Run(t.Context(), out)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if slices.Contains(filesIn(filepath.Dir(out)), out) {
				t.Error("the file was given its name")
			}
		})
	}
}

func TestErrorsKeepTheSignatureOut(t *testing.T) {
	c := newCluster(t, 0, smallTree(1))
	c.coordinator.Close()
	_, err := Open(t.Context(), c.coordinator.URL+"/-/v/7/games/x?sig=secret", Options{timing: timing{slow: time.Hour}})
	if !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestRedirectsNeverStepDownFromHTTPS(t *testing.T) {
	resp := &http.Response{Request: &http.Request{URL: &url.URL{Scheme: "https", Host: "centre.test"}}, Header: http.Header{
		"Location": {"https://a.test/-/v/7/a%20b?sig=x"},
		"Link": {
			`<http://b.test/-/v/7/a%20b>; rel=duplicate, <https://c.test/cdn/-/v/7/a%20b>; pri=2; rel="duplicate"`,
			`<https://d.test/-/v/7/a%20b>; rel=describedby`, `<https://e.test/-/v/8/a%20b>; rel=duplicate`,
		},
	}}
	if got := nodesOf(resp, "/-/v/7/a%20b"); !slices.Equal(got, []string{"https://a.test", "https://c.test/cdn"}) {
		t.Errorf("got %q", got)
	}
}

func TestAnyMixOfFaultsEndsInTheRightBytes(t *testing.T) {
	c := newCluster(t, 2, smallTree(5))
	faults := []fault{breakAfter(0), breakAfter(1), breakAfter(600), answer(http.StatusBadGateway), answer(http.StatusTooManyRequests)}
	hasty := quick
	hasty.rest = 100 * time.Microsecond
	rapid.Check(t, func(rt *rapid.T) {
		for _, s := range append(slices.Clone(c.nodes), c.coordinator) {
			script := rapid.SliceOfN(rapid.IntRange(0, len(faults)), 0, 8).Draw(rt, "faults")
			var next atomic.Int64
			s.inject(func(w http.ResponseWriter, r *http.Request, data []byte) bool {
				i := int(next.Add(1) - 1)
				return i < len(script) && script[i] < len(faults) && faults[script[i]](w, r, data)
			})
		}
		if p := c.fetch(t, t.TempDir(), Options{timing: hasty}); p.Fetched != p.Done {
			rt.Errorf("fetched %d bytes for %d", p.Fetched, p.Done)
		}
	})
}

func BenchmarkDownload(b *testing.B) {
	for name, files := range map[string]map[string][]byte{"file": {"": random(256 << 20)}, "tree": smallTree(5000)} {
		b.Run(name, func(b *testing.B) {
			c := newCluster(b, 3, files)
			for b.Loop() {
				job := c.open(b, Options{timing: usualTiming})
				check(b, job.Run(b.Context(), filepath.Join(b.TempDir(), "x")))
				b.SetBytes(job.Size)
			}
		})
	}
}
