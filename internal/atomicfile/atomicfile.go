// Package atomicfile writes files so that a crash or a power cut leaves either
// the old contents or the new, whole.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// Write replaces path with data, readable by its owner only.
func Write(path string, data []byte) error {
	return WriteFunc(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteFunc replaces path with what fill writes, unless fill fails.
func WriteFunc(path string, fill func(io.Writer) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err := fill(f); err != nil {
		Discard(f)
		return fmt.Errorf("write %s: %w", path, err)
	}
	return Commit(f, path)
}

// Commit syncs and closes the temporary file f, renames it to path, and syncs
// the directory. When it fails, f is gone.
func Commit(f *os.File, path string) error {
	err := errors.Join(f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		Discard(f)
		return fmt.Errorf("write %s: %w", path, err)
	}
	return SyncDir(filepath.Dir(path))
}

// Discard closes and removes the temporary file f.
func Discard(f *os.File) {
	_ = f.Close()
	_ = os.Remove(f.Name())
}

// SyncDir makes the names in dir durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}
