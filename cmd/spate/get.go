package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/download"
	"spate/internal/screen"
)

// getLinkTTL outlasts most downloads. A longer one signs again.
const getLinkTTL = 6 * time.Hour

type gotJSON struct {
	Name    string  `json:"name"`
	Version uint64  `json:"version"`
	Tree    bool    `json:"tree"`
	Out     string  `json:"out"`
	Files   int     `json:"files"`
	Skipped int64   `json:"skipped"`
	Size    int64   `json:"size"`
	Fetched int64   `json:"fetched"`
	Seconds float64 `json:"seconds"`
}

func (a *app) getCommand() *cobra.Command {
	var opts download.Options
	cmd := &cobra.Command{
		Use:   "get PATH|URL [OUT]",
		Short: "Download a file or a tree from several nodes at once",
		Long: `Download one version of a file, a tree or part of a tree, and check each file's SHA-256.
A PATH uses your token; a public or signed URL needs none. OUT defaults to the last
segment of the name. Run it again to resume or to update: files that are already right
are skipped, and other files in OUT are left alone.`,
		Example: `  spate get games/client.zip
  spate get games/patch ./patch --version 7
  spate get https://dl.example.com/games/patch`,
		Args: operands(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, out := cmd.Context(), optional(args, 1)
			if out == "-" {
				return usagef("get checks a file before it hands it over, so it cannot write to stdout: use curl with 'spate sign'")
			}
			if strings.Contains(args[0], "://") {
				err := a.get(ctx, args[0], out, opts)
				if code := codeOf(err); code == exitNotFound || code == exitDenied {
					return fmt.Errorf("%w\n(a private or staged version needs a fresh link from 'spate sign')", err)
				}
				return err
			}
			p, err := parseName(args[0])
			if err != nil {
				return err
			}
			return a.connected(ctx, func(c *client.Client) error {
				opts.Renew = func(ctx context.Context, v cluster.Version) (string, error) {
					signed, err := sign(ctx, c, p, v, getLinkTTL)
					return signed.GetUrl(), err
				}
				url, err := opts.Renew(ctx, opts.Version)
				if err != nil {
					return err
				}
				return a.get(ctx, url, out, opts)
			})
		},
	}
	cmd.Flags().Var(parsed(&opts.Version, "", parseVersion), "version", "download version `N` instead of the live one")
	a.tokenFlag(cmd)
	return a.reports(cmd)
}

func (a *app) get(ctx context.Context, url, out string, opts download.Options) error {
	began := time.Now()
	job, err := download.Open(ctx, url, opts)
	if err != nil {
		return err
	}
	defer job.Close()
	if out, err = job.Destination(out); err != nil {
		return err
	}
	meter := screen.StartMeter(a.stderr, func() []screen.Bar {
		p := job.Progress()
		bar := screen.Bar{Label: string(job.Path.Base()), Done: p.Done, Total: job.Size, Note: speed(p.Fetched, time.Since(began))}
		if job.Tree {
			bar.Note += fmt.Sprintf(", %d/%d files", p.Files, job.Files())
		}
		return []screen.Bar{bar}
	})
	err = job.Run(ctx, out)
	meter.Stop()
	p, took := job.Progress(), time.Since(began)
	if err != nil {
		if p.Done > 0 {
			a.note("Run the same command again to resume.")
		}
		return err
	}
	result := gotJSON{string(job.Path), uint64(job.Version), job.Tree, out, job.Files(), p.Skipped, job.Size, p.Fetched, took.Seconds()}
	return report(a, result, func() {
		what := fmt.Sprintf("%s version %d (%s)", job.Path, job.Version, extent(job.Tree, int64(job.Files()), job.Size))
		if p.Skipped == int64(job.Files()) {
			a.say("%s is already %s.", out, what)
			return
		}
		a.say("Saved %s as %s: fetched %s in %s (%s), SHA-256 checked.", what, out, size(p.Fetched), seconds(took.Seconds()), speed(p.Fetched, took))
	})
}

func speed(bytes int64, took time.Duration) string {
	return size(int64(float64(bytes)/max(took, time.Millisecond).Seconds())) + "/s"
}

// extent says how much a version holds.
func extent(tree bool, files, bytes int64) string {
	if tree {
		return count(files, "file") + ", " + size(bytes)
	}
	return size(bytes)
}
