package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/chunk"
	"spate/internal/client"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/pack"
	"spate/internal/screen"
	"spate/proto/pb"
)

// gcPercent collects often, which lowers the peak for a tree of many files by
// about a quarter and does not show beside the hashing. For one small file it
// would be a sixth of the time, with nothing to free.
func gcPercent(src pack.Source) int {
	if !src.IsTree() && src.Size() >= 0 && src.Size() <= chunk.MaxSize {
		return -1
	}
	return 25
}

func (a *app) putCommand() *cobra.Command {
	var opts client.PutOptions
	var private, public bool
	cmd := &cobra.Command{
		Use:   "put SRC [DEST]",
		Short: "Publish a file or a directory",
		Long: `Publish SRC, which is a file, a directory or - for stdin, as a new version of DEST. Only
bytes that the cluster lacks are sent. It goes live, whole, once the nodes hold it.
DEST defaults to SRC's base name; for a file, a DEST that ends in / means "into".`,
		Example: `  spate put client.zip games/
  spate put ./build games/patch --stage
  tar c assets | spate put - games/assets.tar`,
		Args: operands(1, 2),
	}
	f := cmd.Flags()
	f.BoolVar(&opts.Stage, "stage", false, "spread it, but leave going live to 'spate promote'")
	f.BoolVar(&opts.Now, "now", false, "go live as soon as the coordinators have it")
	f.BoolVar(&opts.DryRun, "dry-run", false, "only show what would change, and the bytes that each IDC would take")
	f.BoolVar(&private, "private", false, "serve the release, in all its versions, only by signed links")
	f.BoolVar(&public, "public", false, "make a private release public, in all its versions, when this one goes live")
	f.Var(parsed(&opts.Base, "", name.Parse), "base", "also reuse bytes from the release `NAME`")
	f.Var(parsed(&opts.SHA256, "", manifest.ParseDigest), "sha256", "publish only if SRC's SHA-256 is `HEX`")
	f.Var(parsed(&opts.Expire, "", parsePositiveDuration), "expire", "remove the version after `DURATION`, such as 72h or 7d")
	cmd.MarkFlagsMutuallyExclusive("stage", "now")
	cmd.MarkFlagsMutuallyExclusive("private", "public")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		if len(args) > 1 && args[1] == "" { // An unset shell variable must not publish under another name.
			return usagef("DEST is empty: leave it out to use SRC's base name")
		}
		switch {
		case private:
			opts.Privacy = pb.Privacy_PRIVACY_PRIVATE
		case public:
			opts.Privacy = pb.Privacy_PRIVACY_PUBLIC
		}
		src := pack.Stream(a.stdin, -1)
		if args[0] != "-" {
			if src, err = pack.Path(args[0]); err != nil {
				return err
			}
		}
		if opts.Name, err = destination(args[0], optional(args, 1), src.IsTree()); err != nil {
			return err
		}
		if os.Getenv("GOGC") == "" {
			defer debug.SetGCPercent(debug.SetGCPercent(gcPercent(src)))
		}
		return a.put(ctx, c, src, opts)
	}))
}

// destination is the name that src is published as.
func destination(src, dest string, tree bool) (name.Path, error) {
	if dest != "" && (tree || !strings.HasSuffix(dest, "/")) {
		return parseName(dest)
	}
	if src == "-" {
		return "", usagef("stdin has no name: give a whole DEST, such as games/assets.tar")
	}
	abs, err := filepath.Abs(src)
	if err != nil {
		return "", err
	}
	return parseName(dest + filepath.Base(abs))
}

func (a *app) put(ctx context.Context, c *client.Client, src pack.Source, opts client.PutOptions) error {
	began := time.Now()
	var latest atomic.Pointer[client.Progress]
	latest.Store(&client.Progress{Total: src.Size()})
	opts.OnProgress = func(p client.Progress) { latest.Store(&p) }
	meter := screen.StartMeter(a.stderr, func() []screen.Bar { return putBars(*latest.Load(), opts.DryRun, time.Since(began)) })
	r, err := c.Put(ctx, src, opts)
	meter.Stop()
	staged, stayed := errors.AsType[*client.StagedError](err)
	switch {
	case err != nil && !stayed:
		return err
	case opts.DryRun:
		return a.reportDryRun(opts.Name, r)
	}
	if err := a.reportReceipt(opts.Name, r); err != nil || !stayed {
		return err
	}
	return exitError{exitRefused, staged}
}

func putBars(p client.Progress, dryRun bool, took time.Duration) []screen.Bar {
	if dryRun {
		return []screen.Bar{{Label: "compare", Done: p.Read, Total: p.Total}}
	}
	upload := screen.Bar{Label: "upload", Done: p.Reused + p.Sent, Total: p.Total}
	if upload.Done != upload.Total {
		upload.Note = speed(upload.Done, took)
	}
	if p.Reused > 0 {
		upload.Note = strings.TrimPrefix(fmt.Sprintf("%s, %s reused", upload.Note, size(p.Reused)), ", ")
	}
	// A spread counts only the chunks that have landed, and more are to come.
	total := int64(-1)
	if p.Total >= 0 {
		total = max(p.Spread.GetBytes()+p.Total-upload.Done, p.Total-p.Reused)
	}
	return append([]screen.Bar{upload}, spreadOf(p.Spread).bars(total)...)
}
