// Package pack turns a file, a tree or a stream into a manifest and the chunks
// that a cluster does not have yet.
package pack

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"spate/internal/manifest"
	"spate/internal/name"
)

// Source is what a put publishes. One that reads a stream can be packed once.
type Source struct {
	root   string // of a file or a tree
	tree   bool
	files  []file // in order of path
	size   int64
	stream func() (io.ReadCloser, error)
}

// Path scans the file or directory at path, which may be a symlink to one.
// Anything else, such as a pipe, is read as a stream.
func Path(path string) (Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Source{}, err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return streamOf(func() (io.ReadCloser, error) { return os.Open(path) }, -1), nil
	}
	s := Source{root: path, tree: info.IsDir()}
	if s.files, err = s.scan(); err != nil {
		return Source{}, err
	}
	if len(s.files) == 0 {
		return Source{}, fmt.Errorf("%s has no files to publish", path)
	}
	for i := range s.files {
		s.size += s.files[i].size
	}
	return s, nil
}

// Stream is a single file read from r. size is its length, or -1 if unknown.
func Stream(r io.Reader, size int64) Source {
	return streamOf(func() (io.ReadCloser, error) { return io.NopCloser(r), nil }, size)
}

func streamOf(open func() (io.ReadCloser, error), size int64) Source {
	return Source{files: []file{{}}, size: max(size, -1), stream: open}
}

// Size is the total size of the files, or -1 if it is unknown.
func (s Source) Size() int64 { return s.size }

// IsTree reports whether s is a directory.
func (s Source) IsTree() bool { return s.tree }

// Fits says why s cannot be published as release, if it cannot.
func (s Source) Fits(release name.Path) error {
	if s.stream != nil && s.size > manifest.MaxFileSize {
		return tooLarge("the input")
	}
	var longest name.Path
	for i := range s.files {
		if path := s.files[i].path; len(path) > len(longest) {
			longest = path
		}
	}
	return release.Join(longest).Check()
}

// locate returns the operating system's name for a path in s.
func (s Source) locate(path name.Path) string {
	if path == "" {
		return s.root
	}
	// Not filepath.Join: cleaning "link/.." out of root would change its meaning.
	if os.IsPathSeparator(s.root[len(s.root)-1]) {
		return s.root + filepath.FromSlash(string(path))
	}
	return s.root + filepath.FromSlash("/"+string(path))
}

func tooLarge(what string) error {
	return fmt.Errorf("%s is larger than the limit of %d TiB for a file", what, manifest.MaxFileSize>>40)
}
