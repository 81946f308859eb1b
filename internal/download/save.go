package download

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// save makes one file right. base, if not empty, is its name under root.
func (j *Job) save(ctx context.Context, root *os.Root, base string, f *file) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	local := base
	if local == "" {
		if local, err = localize(f.rel); err != nil {
			return err
		}
	}
	dir, err := openDir(root, filepath.Dir(local))
	if err != nil {
		return err
	}
	defer dir.Close()

	t := target{dir: dir, name: filepath.Base(local), file: f}
	switch right, err := t.keep(ctx); {
	case err != nil:
		return err
	case right:
		j.done.Add(f.size)
		j.skipped.Add(1)
		if f.size > smallFile { // An interrupted run may have begun another version.
			t.removePartial()
		}
	default:
		j.moved() // The time spent on the old file was no server's fault.
		if err := j.replace(ctx, t); err != nil {
			return err
		}
	}
	j.filesDone.Add(1)
	return nil
}

// replace fetches t until its SHA-256 is right. A wrong sum does not say whose
// bytes were wrong, so each further try keeps to one node, and to another one.
func (j *Job) replace(ctx context.Context, t target) error {
	fetch := j.fetchLarge
	if t.size <= smallFile {
		fetch = j.fetchSmall
	}
	for pin := anyNode; ; pin++ {
		if err := fetch(ctx, t, pin); !errors.Is(err, errMismatch) || pin == maxNodes-1 {
			return err
		}
		j.done.Add(-t.size)
	}
}

func (j *Job) fetchSmall(ctx context.Context, t target, pin int) error {
	data := make([]byte, t.size)
	err := j.fetch(ctx, span{file: t.file, to: t.size, pin: pin, write: func(p []byte, at int64) error {
		copy(data[at:], p)
		return nil
	}})
	if err != nil {
		return err
	}
	if sha256.Sum256(data) != t.sum {
		return errMismatch
	}
	part, err := t.create(t.partName())
	if err != nil {
		return err
	}
	defer part.Close()
	if _, err := part.Write(data); err != nil {
		return err
	}
	return t.finish(part)
}

func openDir(root *os.Root, path string) (*os.Root, error) {
	dir, err := root.OpenRoot(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Another worker may be making it, so opening it is the real test.
		made := root.MkdirAll(path, 0o777)
		if dir, err = root.OpenRoot(path); err != nil {
			err = cmp.Or(made, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as a directory: %w", filepath.Join(root.Name(), path), err)
	}
	return dir, nil
}

// target is a listed file and its place on disk.
type target struct {
	*file
	dir  *os.Root
	name string
}

// partName has a fixed length, so it fits wherever the file's own name does.
func (t target) partName() string {
	sum := sha256.Sum256([]byte(t.name))
	return fmt.Sprintf(".spate-%x.part", sum[:8])
}

// keep reports whether the file is there with the right bytes, and if so gives
// it the right mode. A symlink is never right.
func (t target) keep(ctx context.Context) (bool, error) {
	info, err := t.dir.Lstat(t.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeSymlink:
		return false, fmt.Errorf("%s is in the way, and is not a file: move it away", filepath.Join(t.dir.Name(), t.name))
	case !info.Mode().IsRegular() || info.Size() != t.size:
		return false, nil
	}
	f, err := t.dir.Open(t.name)
	if err != nil {
		return false, nil
	}
	defer f.Close()
	h := sha256.New()
	if hashRange(ctx, h, f, 0, t.size) != nil || !t.matches(h) {
		return false, ctx.Err()
	}
	if mode := info.Mode().Perm(); t.executable != (mode&0o100 != 0) {
		if mode &^= 0o111; t.executable {
			mode |= mode & 0o444 >> 2
		}
		return true, f.Chmod(mode)
	}
	return true, nil
}

func (t target) matches(h hash.Hash) bool { return [sha256.Size]byte(h.Sum(nil)) == t.sum }

// create makes a new file in place of whatever has the name, so that it never
// writes through a link.
func (t target) create(name string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL
	mode := fs.FileMode(0o666)
	if t.executable {
		mode = 0o777
	}
	f, err := t.dir.OpenFile(name, flags, mode)
	if errors.Is(err, fs.ErrExist) && t.dir.Remove(name) == nil {
		return t.dir.OpenFile(name, flags, mode)
	}
	return f, err
}

// finish closes the verified partial file and gives it its name.
func (t target) finish(part *os.File) error {
	ours, err := part.Stat()
	if err := errors.Join(err, part.Close()); err != nil {
		return err
	}
	if named, err := t.dir.Lstat(t.partName()); err != nil || !os.SameFile(ours, named) {
		return errors.New("another process took its partial file: run one download at a time into a directory")
	}
	return t.dir.Rename(t.partName(), t.name)
}

func hashRange(ctx context.Context, h hash.Hash, f io.ReaderAt, from, to int64) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for from < to && ctx.Err() == nil {
		n, err := f.ReadAt(buf[:min(int64(len(buf)), to-from)], from)
		if err != nil {
			return err
		}
		h.Write(buf[:n])
		from += int64(n)
	}
	return ctx.Err()
}
