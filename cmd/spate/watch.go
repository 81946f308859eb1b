package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/proto/pb"
)

func (a *app) watchCommand() *cobra.Command {
	var since *uint64
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print each change as a line of JSON",
		Long: `Print the catalog's changes in order, one line of JSON each, until interrupted. To carry
on after a restart without missing any, pass the last "seq" that you handled to --since.`,
		Example: "  spate watch\n  spate watch --since 0      # every change that is still on record",
		Args:    operands(0, 0),
	}
	cmd.Flags().Var(parsed(&since, "", parseSeq), "since", "start after the change numbered `N` instead of now")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		a.json = true
		announced := since != nil
		err := c.Watch(ctx, since, func(r *pb.WatchResponse) error {
			if !announced {
				announced = true
				a.note("Watching from seq %d.", r.Seq)
			}
			for _, e := range r.Events {
				if err := report(a, eventOf(e), nil); err != nil {
					return err
				}
			}
			return nil
		})
		if ctx.Err() != nil { // That is how a watch is meant to end.
			return nil
		}
		return err
	}))
}

func parseSeq(s string) (*uint64, error) {
	n, err := strconv.ParseUint(s, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not the seq of a change", s)
	}
	return &n, nil
}
