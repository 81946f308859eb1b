//go:build linux

package fault

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"spate/e2e/harness"
	"spate/internal/chunk"
	"spate/internal/link"
)

// noise returns bytes that neither shrink nor repeat.
func noise(seed uint64, size int) []byte {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data) // It never fails.
	return data
}

// receipt is what `put --json` prints.
type receipt struct{ Version uint64 }

// version is one entry of `versions --json`.
type version struct {
	Version uint64
	State   string
}

func (w *world) versions(ctx context.Context, release string) (list []version, err error) {
	return list, w.CLI.JSON(ctx, &list, "versions", release)
}

// source returns a file that holds data.
func (w *world) source(data []byte) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "source")
	w.check(os.WriteFile(path, data, 0o600))
	return path
}

// put publishes data, and returns its version.
func (w *world) put(release string, data []byte, flags ...string) uint64 {
	w.t.Helper()
	var r receipt
	w.check(w.CLI.JSON(w.ctx, &r, append([]string{"put", w.source(data), release}, flags...)...))
	return r.Version
}

func versioned(number uint64, path string) string { return fmt.Sprintf("/-/v/%d/%s", number, path) }

// answer is a response that arrived whole.
type answer struct {
	status   int
	location string
	body     []byte
}

func (w *world) get(ctx context.Context, url string) (answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	resp, err := w.http.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header.Get("Location"), body}, err
}

func (w *world) awaitReady(d *harness.Daemon) error {
	return harness.Until(w.ctx, func() error {
		a, err := w.get(w.ctx, d.URL(link.ReadyPath))
		if err == nil && a.status != http.StatusOK {
			return fmt.Errorf("%s is not ready: %s", d.Name, a.body)
		}
		return err
	})
}

// serves checks that each daemon itself answers path with want, at the first try.
func (w *world) serves(path string, want []byte, daemons ...*harness.Daemon) {
	w.t.Helper()
	for _, d := range daemons {
		a, err := w.get(w.ctx, d.URL(path))
		w.check(err)
		if a.status != http.StatusOK {
			w.t.Fatalf("%s answered %s with %d: %s", d.Name, path, a.status, a.body)
		}
		if !bytes.Equal(a.body, want) {
			w.t.Fatalf("%s served wrong bytes as a complete download of %s", d.Name, path)
		}
	}
}

// chunkName is the name of a chunk's file: its SHA-256, in hex.
type chunkName string

func nameOf(data []byte) chunkName { return chunkName(fmt.Sprintf("%x", sha256.Sum256(data))) }

// namesOf lists the chunks that a fresh file is cut into.
func namesOf(data []byte) (chunks []chunkName) {
	for piece := range slices.Chunk(data, chunk.MaxSize) {
		chunks = append(chunks, nameOf(piece))
	}
	return chunks
}

func (c chunkName) on(d *harness.Daemon) string { return filepath.Join(d.Dir, "chunks", string(c)) }

// goodOn reports whether d has the chunk's file, with the right bytes.
func (c chunkName) goodOn(d *harness.Daemon) bool {
	data, err := os.ReadFile(c.on(d))
	return err == nil && nameOf(data) == c
}

// chunksOf lists a daemon's chunk files, the newest first.
func chunksOf(d *harness.Daemon) []chunkName {
	entries, _ := os.ReadDir(filepath.Join(d.Dir, "chunks")) // none while its disk is away
	written := map[chunkName]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			written[chunkName(entry.Name())] = info.ModTime()
		}
	}
	return slices.SortedFunc(maps.Keys(written), func(a, b chunkName) int { return written[b].Compare(written[a]) })
}

// holds says which of chunks d lacks a good file for, if any.
func holds(d *harness.Daemon, chunks []chunkName) error {
	for _, c := range chunks {
		if !c.goodOn(d) {
			return fmt.Errorf("%s has no good copy of chunk %.12s", d.Name, c)
		}
	}
	return nil
}

// flip changes one bit of a file in place. If silently, its time stays as it
// was, as when the disk itself is at fault.
func flip(path string, where uint64, silently bool) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	b, at := make([]byte, 1), int64(where/8%uint64(info.Size()))
	if _, err := f.ReadAt(b, at); err != nil {
		return err
	}
	b[0] ^= 1 << (where % 8)
	if _, err := f.WriteAt(b, at); err != nil {
		return err
	}
	// The kernel stamps a write before it copies the bytes, and coarsely.
	stamp := time.Now()
	if silently {
		stamp = info.ModTime()
	}
	return os.Chtimes(path, time.Time{}, stamp)
}

// databases are the bbolt files that a daemon can rebuild.
var databases = []string{"chunks.db", "catalog.db"}

// scramble overwrites a run of each page of a bbolt file, but for the first skip.
func scramble(path string, skip int, seed uint64) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for page := skip; page < len(data)/os.Getpagesize(); page++ {
		copy(data[page*os.Getpagesize()+int(seed%64):], noise(seed+uint64(page), 256))
	}
	return os.WriteFile(path, data, 0o600)
}
