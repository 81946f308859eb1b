package coordinator

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"spate/internal/atomicfile"
	"spate/internal/daemon"
)

// rewrite is a command that rewrites a stopped coordinator's data directory in
// several steps. An empty file marks it as unfinished, so that no coordinator
// starts on the half-made state.
type rewrite string

const (
	restoring  rewrite = "restore"
	recovering rewrite = "recover"
)

func (r rewrite) marker(d *daemon.Data) string { return d.Dir.Path(string(r) + ".unfinished") }

func (r rewrite) begin(d *daemon.Data) error { return atomicfile.Write(r.marker(d), nil) }

func (r rewrite) end(d *daemon.Data) error {
	return errors.Join(os.Remove(r.marker(d)), atomicfile.SyncDir(d.Dir.Path()))
}

// check fails if r has begun and not ended.
func (r rewrite) check(d *daemon.Data) error {
	if _, err := os.Stat(r.marker(d)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("`spate %s` did not finish in %s; run it again", r, d.Dir.Path())
}
