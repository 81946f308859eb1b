package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/proto/pb"
)

func (a *app) rmCommand() *cobra.Command {
	var version cluster.Version
	var purge bool
	cmd := &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a release or one of its versions",
		Long: `Stop serving a release, or one version of it. Its bytes are held for 24 hours (the
setting retain.hold), during which 'spate rollback' brings back what has been live.`,
		Example: "  spate rm games/old.zip\n  spate rm games/patch --version 3 --purge",
		Args:    operands(1, 1),
	}
	cmd.Flags().Var(parsed(&version, "", parseVersion), "version", "remove only version `N`")
	cmd.Flags().BoolVar(&purge, "purge", false, "reclaim the bytes now, with no way back (needs an admin token)")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		p, err := parseName(args[0])
		if err != nil {
			return err
		}
		o, err := c.Publisher.Remove(ctx, &pb.RemoveRequest{Name: string(p), Version: uint64(version), Purge: purge})
		switch {
		case err != nil:
			return err
		case version == 0 && !purge:
			return a.changed(o, "Removed %s. To undo: spate rollback %s", p, word(string(p)))
		}
		what, verb := string(p), "Removed"
		if version != 0 {
			what = fmt.Sprintf("%s version %d", p, version)
		}
		if purge {
			verb = "Purged"
		}
		return a.changed(o, "%s %s.", verb, what)
	}))
}
