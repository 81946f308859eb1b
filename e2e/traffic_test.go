//go:build linux

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"spate/e2e/harness"
)

// overhead is what may travel beside a file's own bytes.
const overhead = 64 * kib

// entered returns the bytes that have come into each IDC, once all have.
func (s site) entered() map[string]int64 {
	s.t.Helper()
	s.settle()
	bytes := map[string]int64{}
	for _, idc := range s.status().IDCs {
		bytes[idc.IDC] = idc.Entered
	}
	return bytes
}

// costs checks that what do sends into each IDC is within bounds.
func (s site) costs(least, most int, do func()) {
	s.t.Helper()
	before := s.entered()
	do()
	s.enteredSince(before, least, most)
}

func (s site) enteredSince(before map[string]int64, least, most int) {
	s.t.Helper()
	var after map[string]int64
	s.eventually(func() error {
		after = s.entered()
		for _, node := range s.Nodes() {
			if got := after[node.IDC] - before[node.IDC]; got < int64(least) {
				return fmt.Errorf("%d bytes entered %s, want at least %d", got, node.IDC, least)
			}
		}
		return nil
	})
	for idc, total := range after {
		if got := total - before[idc]; got > int64(most) {
			s.t.Errorf("%d bytes entered %s, want at most %d", got, idc, most)
		}
	}
}

// chunks are the files in a daemon's chunk store, by name.
type chunks map[string]fs.FileInfo

var chunkPath = regexp.MustCompile(`/chunks/[0-9a-f]{64}$`)

func chunksOf(d *harness.Daemon) chunks {
	found := chunks{}
	// A file that cannot be read is one that the daemon has just deleted.
	_ = filepath.Walk(d.Dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && chunkPath.MatchString(path) {
			found[info.Name()] = info
		}
		return nil
	})
	return found
}

func (c chunks) size() (total int) {
	for _, info := range c {
		total += int(info.Size())
	}
	return total
}

// keeps checks that a daemon still has these very files, not new copies.
func (s site) keeps(d *harness.Daemon, before chunks) {
	s.t.Helper()
	now := chunksOf(d)
	for name, old := range before {
		if !os.SameFile(old, now[name]) || !old.ModTime().Equal(now[name].ModTime()) {
			s.t.Errorf("%s lost or rewrote chunk %s", d.Name, name)
		}
	}
}

// awaitStored waits until each daemon's chunks add up to a size within bounds.
func (s site) awaitStored(least, most int, daemons ...*harness.Daemon) {
	s.t.Helper()
	s.eventually(func() error {
		for _, d := range daemons {
			if size := chunksOf(d).size(); size < least || size > most {
				return fmt.Errorf("%s stores %d bytes, want %d to %d", d.Name, size, least, most)
			}
		}
		return nil
	})
}

// releaseStatus is what `status NAME --json` prints.
type releaseStatus struct {
	Spreads   []spread
	ByCarrier counts `json:"by_carrier"`
	ByNode    counts `json:"by_node"`
}

type spread struct{ Version uint64 }

type count struct {
	Name             string
	Downloads, Bytes int64
}

type counts []count

func (list counts) of(name string) count {
	if i := slices.IndexFunc(list, func(c count) bool { return c.Name == name }); i >= 0 {
		return list[i]
	}
	return count{}
}

func (s site) release(name string) (status releaseStatus) {
	s.t.Helper()
	s.json(&status, "status", name)
	return status
}
