package main

import (
	"context"
	"io"
	"os"
	"sync/atomic"

	"github.com/spf13/cobra"

	"spate/internal/atomicfile"
	"spate/internal/client"
	"spate/internal/screen"
)

type backupJSON struct {
	File string `json:"file"`
	Size int64  `json:"size"`
}

func (a *app) backupCommand() *cobra.Command {
	return a.reports(a.calls(&cobra.Command{
		Use:   "backup FILE",
		Short: "Save the whole cluster to one file",
		Long: `Save the catalog, every chunk and the cluster's CA, consistently, while puts go on. FILE
is replaced only by a whole backup; - writes to stdout. It holds the CA's key: guard it.`,
		Example: "  spate backup /backups/spate.backup",
		Args:    operands(1, 1),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		path := args[0]
		var written tally
		fill := func(w io.Writer) error {
			defer screen.StartMeter(a.stderr, func() []screen.Bar {
				return []screen.Bar{{Label: "backup", Done: written.Load(), Total: -1}}
			}).Stop()
			return c.Backup(ctx, io.MultiWriter(w, &written))
		}
		if path == "-" {
			return fill(a.stdout)
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return usagef("%s is not a plain file: name one, or - for stdout", path)
		}
		if err := atomicfile.WriteFunc(path, fill); err != nil {
			return err
		}
		return report(a, backupJSON{path, written.Load()}, func() {
			a.say("Saved %s (%s). It holds the cluster's keys: keep it secret.", path, size(written.Load()))
		})
	}))
}

// tally counts the bytes written to it.
type tally struct{ atomic.Int64 }

func (t *tally) Write(p []byte) (int, error) {
	t.Add(int64(len(p)))
	return len(p), nil
}
