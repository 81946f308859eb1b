package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"spate/coordinator"
)

type recoveredJSON struct {
	Data string `json:"data"`
}

func (a *app) recoverCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Make a stopped coordinator the only one, after losing a majority",
		Long: `Rewrite a stopped coordinator's membership so that it leads alone. Use it only when most
coordinators are gone for good: what had not reached this one is lost. Never start the
others on their old data again; join new ones with empty directories.`,
		Example: "  spate recover --data /var/lib/spate",
		Args:    operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			if err := coordinator.Recover(dir, a.quietLog(slog.LevelWarn)); err != nil {
				return err
			}
			return report(a, recoveredJSON{dir}, func() {
				a.say("%s now holds the cluster's only coordinator. Start it as before, then join new ones.", dir)
			})
		},
	}
	dataFlag(cmd, &dir)
	return a.reports(cmd)
}
