package download

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"spate/internal/link"
)

func TestOddSizesAndNames(t *testing.T) {
	newCluster(t, 1, map[string][]byte{
		"empty": {}, "a b+%#;'客户端": random(1), strings.Repeat("n", 255): random(smallFile),
		"deep/er/1": random(smallFile + 1), "deep/er/2": random(pieceSize), "deep/3": random(pieceSize + 1),
	}).fetch(t, t.TempDir(), Options{})
}

func TestSecondRunFetchesOnlyWhatIsWrong(t *testing.T) {
	c, out := newCluster(t, 1, map[string][]byte{"same": random(10), "edited": random(20), "run.sh": random(30)}), t.TempDir()
	script := filepath.Join(out, "x", "run.sh")
	executable := func() {
		t.Helper()
		if info, err := os.Stat(script); runtime.GOOS != "windows" && (err != nil || info.Mode()&0o100 == 0) {
			t.Errorf("run.sh is not executable: %v", err)
		}
	}
	c.fetch(t, out, Options{})
	executable()
	check(t, os.WriteFile(filepath.Join(out, "x", "edited"), make([]byte, 20), 0o644))
	check(t, os.Chmod(script, 0o644))
	if p := c.fetch(t, out, Options{}); p.Fetched != 20 || p.Skipped != 2 {
		t.Errorf("second run: %+v", p)
	}
	executable()
}

// interrupt stops a download of bigFile once 1000 bytes of each piece are in.
// Stopping writes nothing, so it leaves what a kill would.
func interrupt(t *testing.T, c *fakeCluster, out string) (held int64) {
	c.nodes[0].inject(hangAfter(1000))
	defer c.nodes[0].fault.Store(nil)
	job := c.open(t, Options{})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- job.Run(ctx, filepath.Join(out, "x")) }()
	for held = 3005; job.Progress().Done < held; {
		time.Sleep(time.Millisecond)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	return held
}

func TestResumesInsidePieces(t *testing.T) {
	c, out := newCluster(t, 1, bigFile()), t.TempDir()
	held := interrupt(t, c, out)
	if p := c.fetch(t, out, Options{}); p.Fetched != p.Done-held {
		t.Errorf("fetched %d of %d bytes with %d on disk", p.Fetched, p.Done, held)
	}
}

func TestBadPartialFilesAreFetchedAgain(t *testing.T) {
	part := target{name: "x"}.partName()
	for name, test := range map[string]struct {
		file   string
		damage func([]byte) []byte
	}{
		"flipped bit":   {part, func(b []byte) []byte { b[5] ^= 1; return b }},
		"cut short":     {part, func(b []byte) []byte { return b[:500] }},
		"empty journal": {part + "-log", func([]byte) []byte { return nil }},
		"wild count":    {part + "-log", func(b []byte) []byte { b[len(b)-4] = 0xff; return b }},
		"newer format":  {part + "-log", func(b []byte) []byte { b[len("spate partial ")]++; return b }},
	} {
		t.Run(name, func(t *testing.T) {
			c, out := newCluster(t, 1, bigFile()), t.TempDir()
			interrupt(t, c, out)
			data, err := os.ReadFile(filepath.Join(out, test.file))
			check(t, err)
			check(t, os.WriteFile(filepath.Join(out, test.file), test.damage(data), 0o644))
			if p := c.fetch(t, out, Options{}); p.Fetched < p.Done {
				t.Errorf("trusted %d bytes", p.Done-p.Fetched)
			}
		})
	}
}

func TestPartialFileOfAnotherVersionIsReplaced(t *testing.T) {
	out := t.TempDir()
	interrupt(t, newCluster(t, 1, bigFile()), out)
	files := bigFile()
	files[""][0]++
	if p := newCluster(t, 1, files).fetch(t, out, Options{}); p.Fetched != p.Done {
		t.Errorf("fetched %d bytes for %d", p.Fetched, p.Done)
	}
}

func TestPartialFileOfAWithdrawnVersionIsRemoved(t *testing.T) {
	out, files := t.TempDir(), bigFile()
	files[""][0]++
	old := newCluster(t, 1, files)
	old.fetch(t, out, Options{})
	interrupt(t, newCluster(t, 1, bigFile()), out)
	if p := old.fetch(t, out, Options{}); p.Skipped != 1 || len(filesIn(out)) != 1 {
		t.Errorf("%+v leaves %q", p, filesIn(out))
	}
}

func TestNamesThatTheDiskCannotTellApartFailTheDownload(t *testing.T) {
	// One is small and one large, and the small one is there already, so that the
	// two are never written at once.
	small, out := random(1), t.TempDir()
	c := newCluster(t, 1, map[string][]byte{"dir/f": small, "DIR/f": random(smallFile + 1)})
	check(t, os.Mkdir(filepath.Join(out, "dir"), 0o755))
	check(t, os.WriteFile(filepath.Join(out, "dir", "f"), small, 0o644))
	if err := os.Symlink("dir", filepath.Join(out, "DIR")); err != nil && !errors.Is(err, os.ErrExist) {
		t.Skip("no symlinks here:", err)
	}
	job := c.open(t, Options{})
	c.nodes[0].inject(func(http.ResponseWriter, *http.Request, []byte) bool {
		for job.Progress().Skipped == 0 {
			time.Sleep(time.Millisecond)
		}
		return false
	})
	if err := job.Run(t.Context(), out); err == nil || !strings.Contains(err.Error(), "are one file on this disk") {
		t.Errorf("got %v", err)
	}
}

func TestAnotherProcessesPartialFileIsNeverRenamed(t *testing.T) {
	c, out := newCluster(t, 1, map[string][]byte{"": random(smallFile + 1)}), t.TempDir()
	c.nodes[0].inject(func(http.ResponseWriter, *http.Request, []byte) bool {
		part := filepath.Join(out, target{name: "x"}.partName())
		_ = os.Remove(part)
		_ = os.WriteFile(part, []byte("theirs"), 0o644)
		return false
	})
	if err := c.open(t, Options{}).Run(t.Context(), filepath.Join(out, "x")); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("got %v", err)
	}
}

func TestBadListingsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*link.Listing){
		`".." segment`:  func(l *link.Listing) { l.Files[0].Path = "../out" },
		"empty segment": func(l *link.Listing) { l.Files[0].Path = "/abs" },
		"name is empty": func(l *link.Listing) { l.Files[0].Path = "" },
		"twice":         func(l *link.Listing) { l.Files[0] = l.Files[1] },
		"no SHA-256":    func(l *link.Listing) { l.Files[0].SHA256 = "ab" },
		"size of -1":    func(l *link.Listing) { l.Files[0].Size = -1 },
		"of version 8":  func(l *link.Listing) { l.Version = 8 },
		"for one file":  func(l *link.Listing) { l.Tree = false },
	} {
		c := newCluster(t, 0, smallTree(2))
		spoil(&c.listing)
		if _, err := Open(t.Context(), c.coordinator.URL+"/games/x", Options{Version: 7}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSymlinksInOutLeadNowhere(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	check(t, os.WriteFile(victim, []byte("mine"), 0o644))
	plant := func(to string, names ...string) (out string) {
		out = t.TempDir()
		check(t, os.Mkdir(filepath.Join(out, "x"), 0o755))
		for _, name := range names {
			if err := os.Symlink(to, filepath.Join(out, "x", name)); err != nil {
				t.Skip("no symlinks here:", err)
			}
		}
		return out
	}
	big := target{name: "big"}.partName()
	newCluster(t, 1, map[string][]byte{"small": random(4), "big": random(smallFile + 1)}).
		fetch(t, plant(victim, "small", "big", target{name: "small"}.partName(), big, big+"-log"), Options{})

	job := newCluster(t, 1, map[string][]byte{"dir/victim": random(4), "dir/new/file": random(4)}).open(t, Options{})
	if err := job.Run(t.Context(), filepath.Join(plant(outside, "dir"), "x")); err == nil || !strings.Contains(err.Error(), "as a directory") {
		t.Errorf("got %v", err)
	}
	entries, _ := os.ReadDir(outside)
	if data, _ := os.ReadFile(victim); string(data) != "mine" || len(entries) != 1 {
		t.Errorf("outside: %q, %v", data, entries)
	}
}

func TestDestination(t *testing.T) {
	dir := t.TempDir()
	for _, test := range []struct {
		tree      bool
		out, want string
	}{
		{false, "", "x"}, {true, "", "x"}, {false, "y", "y"}, {true, dir, dir},
		{false, dir, filepath.Join(dir, "x")}, {false, "new/", filepath.Join("new", "x")},
	} {
		if got, err := (&Job{Path: "games/x", Tree: test.tree}).Destination(test.out); err != nil || got != test.want {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
