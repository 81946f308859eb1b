package main

import (
	"context"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/proto/pb"
)

func (a *app) rollbackCommand() *cobra.Command {
	return a.reports(a.calls(&cobra.Command{
		Use:   "rollback NAME [VERSION]",
		Short: "Make an earlier version live again",
		Long: `Go back to the version that was live before, or to any kept VERSION that has been live.
It also undoes 'spate rm' and --expire while the bytes are held.`,
		Example: "  spate rollback games/patch\n  spate rollback games/patch 4",
		Args:    operands(1, 2),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		p, v, err := nameAndVersion(args)
		if err != nil {
			return err
		}
		o, err := c.Publisher.Rollback(ctx, &pb.RollbackRequest{Name: string(p), Version: uint64(v)})
		if err != nil {
			return err
		}
		return a.wentLive(o, p)
	}))
}
