package ingest

import (
	"slices"
	"sync"

	"spate/internal/name"
)

const maxFolders = 4096

// folders remembers the directories that FTP clients expect to exist although
// the catalog, which has only files, may not show them. Sessions share it,
// because a client makes a directory on one connection and fills it on others.
type folders struct {
	mu    sync.Mutex
	paths []name.Path // the oldest first
}

func (f *folders) add(path name.Path) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if path != "" && !slices.Contains(f.paths, path) {
		f.paths = append(f.paths[max(len(f.paths)+1-maxFolders, 0):], path)
	}
}

func (f *folders) remove(path name.Path) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.paths = slices.DeleteFunc(f.paths, func(p name.Path) bool { return p == path })
}

// within lists dir, if it is remembered, and those under it.
func (f *folders) within(dir name.Path) []name.Path {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.paths), func(p name.Path) bool { return !p.Within(dir) })
}
