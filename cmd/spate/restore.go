package main

import (
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"spate/coordinator"
)

type restoredJSON struct {
	Releases int         `json:"releases"`
	Chunks   int         `json:"chunks"`
	Epoch    uint64      `json:"epoch"`
	Tokens   []tokenJSON `json:"tokens"`
}

func (a *app) restoreCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "restore FILE --data DIR",
		Short: "Make a coordinator's data directory from a backup",
		Long: `Unpack a backup (- for stdin) into an empty directory, as the only coordinator of the
cluster. Tokens that were revoked after the backup are valid again, so they are listed.`,
		Example: "  spate restore spate.backup --data /var/lib/spate",
		Args:    operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := a.open(args[0])
			if err != nil {
				return err
			}
			defer archive.Close()
			r, err := coordinator.Restore(cmd.Context(), archive, dir, a.quietLog(slog.LevelWarn))
			if err != nil {
				return err
			}
			result := restoredJSON{r.Releases, r.Chunks, r.Epoch, each(r.Tokens, tokenOf)}
			return report(a, result, func() {
				a.say("Restored %s and %s into %s.", count(r.Releases, "release"), count(r.Chunks, "chunk"), dir)
				a.say("Start it with: spate coordinator --data %s", word(dir))
				a.say("Then revoke any of its %s that should no longer work.", count(len(r.Tokens), "valid token"))
				section(a, result.Tokens, tokenJSON.row, tokenTitles...)
			})
		},
	}
	dataFlag(cmd, &dir)
	return a.reports(cmd)
}

// dataFlag is the --data of a command that works on a stopped coordinator.
func dataFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data", "", "the coordinator's data `DIR` (required)")
	must(cmd.MarkFlagRequired("data"))
	must(cmd.MarkFlagDirname("data"))
}

// open opens a file for reading, or stdin for "-".
func (a *app) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(path)
}

// quietLog is for daemons' code that runs inside another command.
func (a *app) quietLog(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level}))
}
