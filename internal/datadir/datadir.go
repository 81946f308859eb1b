// Package datadir claims a daemon's data directory.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"spate/internal/atomicfile"
	"spate/internal/cluster"
)

const (
	formatVersion = 1
	stampFile     = "format.json"
	lockFile      = "lock"
)

var errLocked = errors.New("another daemon is using it: stop that one, or give this one its own directory")

// stamp says who may use a directory.
type stamp struct {
	Version int          `json:"version"`
	Role    cluster.Role `json:"role"`
}

// Dir is a data directory that this process alone uses, until Close.
type Dir struct {
	path string
	lock *os.File
}

// Open creates or checks the data directory of a daemon, and locks it. A
// directory of a newer format, of the other role, or with somebody else's files
// is refused untouched.
func Open(path string, role cluster.Role) (*Dir, error) {
	d := &Dir{path: path}
	if err := d.open(role); err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	return d, nil
}

// Stamped reports whether a daemon has ever claimed the directory.
func Stamped(path string) bool {
	_, err := os.Stat(filepath.Join(path, stampFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Path returns the path of a file in the directory.
func (d *Dir) Path(elem ...string) string { return filepath.Join(d.path, filepath.Join(elem...)) }

// Close gives up the lock, as the end of the process also does.
func (d *Dir) Close() error { return d.lock.Close() }

func (d *Dir) open(role cluster.Role) error {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	if _, err := d.inspect(role); err != nil { // before the lock file is made
		return err
	}
	var err error
	if d.lock, err = os.OpenFile(d.Path(lockFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if err := d.claim(role); err != nil {
		return errors.Join(err, d.Close())
	}
	return nil
}

func (d *Dir) claim(role cluster.Role) error {
	if err := lock(d.lock); err != nil {
		return err
	}
	// Look again: another daemon may have come and gone before the lock.
	stamped, err := d.inspect(role)
	if err != nil || stamped {
		return err
	}
	data, err := json.Marshal(stamp{Version: formatVersion, Role: role})
	if err != nil {
		return err
	}
	if err := atomicfile.Write(d.Path(stampFile), append(data, '\n')); err != nil {
		return err
	}
	// The directory's own name must survive a power cut too. A parent that this
	// user cannot read cannot be synced, but then somebody else made the name.
	if err := atomicfile.SyncDir(d.Path("..")); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// inspect fails unless the directory is stamped for role, or is unused.
func (d *Dir) inspect(role cluster.Role) (stamped bool, err error) {
	data, err := os.ReadFile(d.Path(stampFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, d.checkUnused()
	}
	if err != nil {
		return false, err
	}
	var s stamp
	err = json.Unmarshal(data, &s)
	switch {
	case s.Version > formatVersion:
		return false, fmt.Errorf("it has format %d, but this program reads format %d: use a newer spate", s.Version, formatVersion)
	case err != nil || s.Version < 1 || !s.Role.Joins():
		return false, fmt.Errorf("its %s is damaged, or is not Spate's", stampFile)
	case s.Role != role:
		return false, fmt.Errorf("it belongs to a %s, not a %s: give each daemon its own directory", s.Role, role)
	}
	return true, nil
}

// checkUnused allows what a new file system holds, and what a first start
// leaves if it crashes before the stamp is in place.
func (d *Dir) checkUnused() error {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if name := e.Name(); name != "lost+found" && name != lockFile && !strings.HasPrefix(name, ".tmp-") {
			return fmt.Errorf("it is not empty (it holds %q) and is not Spate's: use an empty or new directory", name)
		}
	}
	return nil
}
