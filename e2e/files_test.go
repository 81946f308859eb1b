//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
)

const (
	kib       = 1 << 10
	mib       = 1 << 20
	chunkSize = 8 * mib
)

// random returns bytes that neither compress nor repeat, fixed by the seed.
func random(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data) // never fails
	return data
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// tree is files by their slash-separated paths.
type tree map[string][]byte

// with returns a copy of the tree in which one file is added or replaced.
func (files tree) with(path string, data []byte) tree {
	edited := maps.Clone(files)
	edited[path] = data
	return edited
}

// dir writes files into a new directory, and returns its path.
func (s site) dir(files tree) string {
	s.t.Helper()
	dir := s.t.TempDir()
	for path, data := range files {
		s.write(filepath.Join(dir, path), data)
	}
	return dir
}

// file writes data into a new file, and returns its path.
func (s site) file(data []byte) string {
	s.t.Helper()
	return filepath.Join(s.dir(tree{"file.bin": data}), "file.bin")
}

func (s site) write(path string, data []byte) {
	s.t.Helper()
	s.check(os.MkdirAll(filepath.Dir(path), 0o755))
	s.check(os.WriteFile(path, data, 0o644))
}

func (s site) stat(path string) fs.FileInfo {
	s.t.Helper()
	info, err := os.Stat(path)
	s.check(err)
	return info
}

func fileHolds(path string, want []byte) error {
	got, err := os.ReadFile(path)
	if err == nil && !bytes.Equal(got, want) {
		err = fmt.Errorf("%s has the wrong bytes: %d of them, want %d", path, len(got), len(want))
	}
	return err
}

// dirHolds checks that dir has these files and no others.
func (s site) dirHolds(dir string, want tree) {
	s.t.Helper()
	found := 0
	s.check(fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if _, ok := want[path]; !ok {
			return fmt.Errorf("%s has a stray file %s", dir, path)
		}
		found++
		return fileHolds(filepath.Join(dir, path), want[path])
	}))
	if found != len(want) {
		s.t.Fatalf("%s has %d files, want %d", dir, found, len(want))
	}
}

// hasAtLeast is a condition on a file that is being downloaded.
func hasAtLeast(path string, size int64) func() error {
	return func() error {
		info, err := os.Stat(path)
		if err == nil && info.Size() < size {
			err = fmt.Errorf("%s has only %d bytes", path, info.Size())
		}
		return err
	}
}
