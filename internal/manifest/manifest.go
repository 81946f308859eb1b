// Package manifest describes the content of one version: its files, each a
// list of extents into chunks.
package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"spate/internal/chunk"
	"spate/internal/name"
)

// Limits of one version.
const (
	MaxFiles    = 2_000_000
	MaxFileSize = 4 << 40
)

// Digest is the SHA-256 of a file.
type Digest [sha256.Size]byte

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// Extent is a run of bytes in the chunk Manifest.Chunks[Chunk].
type Extent struct {
	Chunk, Offset, Length uint32
}

// File is the bytes of its extents, end to end.
type File struct {
	Path       name.Path // relative to the release; empty in a file release
	Size       int64
	SHA256     Digest
	Executable bool
	Extents    []Extent
}

// Manifest is immutable once built. Files are sorted by the bytes of their
// paths, and Chunks has each chunk that they use once, in order of first use.
type Manifest struct {
	Chunks []chunk.Ref
	Files  []File
}

// IsTree reports whether m is a tree rather than a single file.
func (m *Manifest) IsTree() bool { return len(m.Files) != 1 || m.Files[0].Path != "" }

// Size is the total size of the files.
func (m *Manifest) Size() (total int64) {
	for i := range m.Files {
		total += m.Files[i].Size
	}
	return total
}

// Find returns the file at path, or nil.
func (m *Manifest) Find(path name.Path) *File {
	if i, ok := m.search(path); ok {
		return &m.Files[i]
	}
	return nil
}

// Under returns the file at path, or else the files in that directory.
func (m *Manifest) Under(path name.Path) []File {
	if path == "" {
		return m.Files
	}
	if i, ok := m.search(path); ok {
		return m.Files[i : i+1]
	}
	from, _ := m.search(path + "/")
	to, _ := m.search(path + "0") // '0' follows '/'
	return m.Files[from:to]
}

func (m *Manifest) search(path name.Path) (int, bool) {
	return slices.BinarySearchFunc(m.Files, path, func(f File, p name.Path) int {
		return strings.Compare(string(f.Path), string(p))
	})
}
