package pack

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"spate/internal/manifest"
	"spate/internal/name"
)

// ErrChanged means that a source was modified while it was being read.
var ErrChanged = errors.New("changed while it was being read")

const (
	scanners = 8    // directories listed at once, which hides a cold disk's latency
	scanPage = 1024 // entries
)

// file is one file of a source, as the scan found it.
type file struct {
	path   name.Path
	target name.Path // for a symlink, the file of the tree that it stands for
	stamp
}

// stamp differs whenever a file's content may.
type stamp struct {
	size, modified int64
	executable     bool
	inode
}

// inode is what only some operating systems tell.
type inode struct {
	device, number uint64
	changed        int64
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{info.Size(), info.ModTime().UnixNano(), info.Mode()&0o100 != 0, inodeOf(info)}
}

// scan lists the files of s in order of path.
func (s Source) scan() ([]file, error) {
	if !s.tree {
		info, err := os.Stat(s.root)
		if err != nil {
			return nil, err
		}
		f, err := s.describe("", info)
		return []file{f}, err
	}
	w := walker{source: s}
	w.group.SetLimit(scanners)
	w.group.Go(func() error { return w.walk("") })
	if err := w.group.Wait(); err != nil {
		return nil, err
	}
	files := slices.Concat(w.pages...)
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(a.path, b.path) })
	for i := range files {
		if f := &files[i]; f.target != "" {
			at, ok := find(files, f.target)
			if !ok {
				return nil, s.badLink(f.path, "does not lead to a file of the tree")
			}
			f.stamp = files[at].stamp
		}
	}
	return files, nil
}

func find(files []file, path name.Path) (int, bool) {
	return slices.BinarySearchFunc(files, path, func(f file, p name.Path) int { return cmp.Compare(f.path, p) })
}

// checkUnchanged scans s again.
func (s Source) checkUnchanged() error {
	now, err := s.scan()
	if err != nil {
		return fmt.Errorf("%s %w: %w", s.root, ErrChanged, err)
	}
	for i := range max(len(now), len(s.files)) {
		switch {
		case i == len(now), i < len(s.files) && s.files[i].path < now[i].path:
			return s.changed(s.files[i].path)
		case i == len(s.files), s.files[i] != now[i]:
			return s.changed(now[i].path)
		}
	}
	return nil
}

func (s Source) changed(path name.Path) error {
	return fmt.Errorf("%s %w", s.locate(path), ErrChanged)
}

// describe accepts a regular file, or a symlink that stays inside the tree.
func (s Source) describe(path name.Path, info fs.FileInfo) (file, error) {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := s.follow(path)
		return file{path: path, target: target}, err
	case !info.Mode().IsRegular():
		return file{}, fmt.Errorf("%s is a special file, which cannot be published", s.locate(path))
	case info.Size() > manifest.MaxFileSize:
		return file{}, tooLarge(s.locate(path))
	}
	return file{path: path, stamp: stampOf(info)}, nil
}

func (s Source) follow(link name.Path) (name.Path, error) {
	root, err := realPath(s.root)
	if err != nil {
		return "", err
	}
	target, err := realPath(s.locate(link))
	if err != nil {
		return "", s.badLink(link, "is broken")
	}
	rel, err := filepath.Rel(root, target)
	if err != nil || !filepath.IsLocal(rel) {
		return "", s.badLink(link, "leads out of the tree")
	}
	return name.Path(filepath.ToSlash(rel)), nil
}

func (s Source) badLink(link name.Path, why string) error {
	return fmt.Errorf("symlink %s %s: only a symlink to a file inside the tree can be published", s.locate(link), why)
}

// realPath returns the absolute path without symlinks.
func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		dir, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = dir + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

// walker lists the directories of a tree, several at once.
type walker struct {
	source Source
	group  errgroup.Group

	mu    sync.Mutex
	pages [][]file
	count int
}

func (w *walker) walk(dir name.Path) error {
	subdirs, err := w.list(dir)
	if err != nil {
		return err
	}
	for _, sub := range subdirs {
		if !w.group.TryGo(func() error { return w.walk(sub) }) {
			if err := w.walk(sub); err != nil {
				return err
			}
		}
	}
	return nil
}

// list records the files in dir, and returns its directories.
func (w *walker) list(dir name.Path) (subdirs []name.Path, err error) {
	d, err := os.OpenFile(w.source.locate(dir), readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	for {
		infos, err := d.Readdir(scanPage)
		if errors.Is(err, io.EOF) {
			return subdirs, nil
		} else if err != nil {
			return nil, err
		}
		page := make([]file, 0, len(infos))
		for _, info := range infos {
			path := dir.Join(name.Path(info.Name()))
			if err := path.Check(); err != nil {
				return nil, fmt.Errorf("in %s: %w", w.source.root, err)
			}
			if info.IsDir() {
				subdirs = append(subdirs, path)
				continue
			}
			f, err := w.source.describe(path, info)
			if err != nil {
				return nil, err
			}
			page = append(page, f)
		}
		if err := w.record(page); err != nil {
			return nil, err
		}
	}
}

func (w *walker) record(page []file) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count += len(page); w.count > manifest.MaxFiles {
		return fmt.Errorf("%s has more than the limit of %d files", w.source.root, manifest.MaxFiles)
	}
	w.pages = append(w.pages, page)
	return nil
}
