// Package download fetches one version of a file or a tree from several nodes
// at once. It resumes, checks every file's SHA-256 before giving it its name,
// and writes nothing outside the destination.
package download

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/internal/cluster"
	"spate/internal/name"
)

const (
	smallFile     = 1 << 20 // files up to here are fetched whole, into memory
	smallRequests = 32      // small files in flight
	rangeRequests = 8       // pieces of large files in flight
)

// timing is how long a download waits for what.
type timing struct {
	rest     time.Duration // a server is left alone after its first failure
	slow     time.Duration // before a request may be moved to a faster node
	stall    time.Duration // a request may go without a byte
	refresh  time.Duration // between asking the coordinator for nodes
	patience time.Duration // the whole download may go without a byte
}

var usualTiming = timing{
	rest:     500 * time.Millisecond,
	slow:     2 * time.Second,
	stall:    15 * time.Second,
	refresh:  30 * time.Second,
	patience: time.Minute,
}

// Options adjust a download. The zero value fetches what the URL names.
type Options struct {
	// Version is wanted instead of the live one.
	Version cluster.Version
	// Renew, if set, signs a new link to the same version once the server
	// refuses the old one.
	Renew func(context.Context, cluster.Version) (string, error)

	timing timing
}

// Job is one version of a file or a tree, listed and ready to fetch.
type Job struct {
	Path    name.Path
	Version cluster.Version
	Tree    bool
	Size    int64

	files   []file
	timing  timing
	client  *http.Client
	servers *servers
	grant   *grant
	ranges  chan struct{} // a slot for each piece in flight

	done, fetched, filesDone, skipped atomic.Int64
	lastByte                          atomic.Pointer[time.Time]
}

// file is an entry of the listing, checked.
type file struct {
	rel        name.Path // under Job.Path; empty when that is the file itself
	size       int64
	sum        [sha256.Size]byte
	executable bool
}

// Progress is how far a Job has got.
type Progress struct {
	Done    int64 // bytes in place, whether fetched or found
	Fetched int64 // bytes received, repeats included
	Files   int64 // files finished
	Skipped int64 // those of them that were right already
}

// Open reads the listing behind a public or signed URL of any form. The caller
// closes the Job.
func Open(ctx context.Context, url string, opts Options) (*Job, error) {
	j := &Job{timing: cmp.Or(opts.timing, usualTiming), client: newClient(), ranges: make(chan struct{}, rangeRequests)}
	if err := j.list(ctx, url, opts); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Close releases the Job's connections.
func (j *Job) Close() { j.client.CloseIdleConnections() }

// Files is the number of files listed.
func (j *Job) Files() int { return len(j.files) }

// Progress may be called while Run runs.
func (j *Job) Progress() Progress {
	return Progress{Done: j.done.Load(), Fetched: j.fetched.Load(), Files: j.filesDone.Load(), Skipped: j.skipped.Load()}
}

// Destination turns what a user asked for into the path for Run. The default is
// the last segment of the name, and a file goes into a directory that is named.
func (j *Job) Destination(out string) (string, error) {
	info, err := os.Stat(out)
	isDir := err == nil && info.IsDir() || strings.HasSuffix(filepath.ToSlash(out), "/")
	if out != "" && (j.Tree || !isDir) {
		return out, nil
	}
	base, err := localize(j.Path.Base())
	return filepath.Join(out, base), err
}

// Run makes dest the file, or puts the tree's files under it, leaving other
// files there alone. After a failure, a new Job carries on from what arrived.
func (j *Job) Run(ctx context.Context, dest string) error {
	dir, base := dest, ""
	if !j.Tree {
		dir, base = filepath.Dir(dest), filepath.Base(dest)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	j.moved()
	g, working := errgroup.WithContext(ctx)
	// Each size has its own workers, so that neither waits behind the other.
	lane := func(workers int, small bool) {
		var next atomic.Int64
		for range min(workers, len(j.files)) {
			g.Go(func() error {
				for i := next.Add(1) - 1; i < int64(len(j.files)); i = next.Add(1) - 1 {
					if f := &j.files[i]; f.size <= smallFile == small {
						if err := j.save(working, root, base, f); err != nil {
							return fmt.Errorf("%s: %w", j.Path.Join(f.rel), err)
						}
					}
				}
				return nil
			})
		}
	}
	lane(smallRequests, true)
	lane(rangeRequests, false)
	if err := g.Wait(); err != nil {
		return err
	}
	return j.checkLookalikes(ctx, root)
}

// moved notes that the download is not stuck.
func (j *Job) moved() {
	now := time.Now()
	j.lastByte.Store(&now)
}

func localize(p name.Path) (string, error) {
	local, err := filepath.Localize(string(p))
	if err != nil {
		return "", fmt.Errorf("%q cannot be a file name on this system", p)
	}
	return local, nil
}
