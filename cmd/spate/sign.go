package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

type signedJSON struct {
	URL       string     `json:"url"`
	Version   uint64     `json:"version"`
	ExpiresAt *time.Time `json:"expires_at"`
}

func (a *app) signCommand() *cobra.Command {
	var version cluster.Version
	var ttl time.Duration
	cmd := &cobra.Command{
		Use:   "sign PATH",
		Short: "Make an expiring link to a private or staged version",
		Long: `Print a link that opens one version of a file or a tree without a token. A tree's link
is to its manifest: 'spate get' takes it, and its parameters open each file within.`,
		Example: "  spate sign beta/client.zip --ttl 24h\n  spate sign games/patch --version 7",
		Args:    operands(1, 1),
	}
	cmd.Flags().Var(parsed(&version, "", parseVersion), "version", "link to version `N` instead of the live one")
	cmd.Flags().Var(parsed(&ttl, "1h", parsePositiveDuration), "ttl", "`DURATION` for which the link works")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		p, err := parseName(args[0])
		if err != nil {
			return err
		}
		r, err := sign(ctx, c, p, version, ttl)
		if err != nil {
			return err
		}
		result := signedJSON{r.Url, r.Version, timeOf(r.ExpiresAt)}
		return report(a, result, func() { a.say("%s", r.Url) })
	}))
}

func sign(ctx context.Context, c *client.Client, p name.Path, v cluster.Version, ttl time.Duration) (*pb.SignResponse, error) {
	return c.Publisher.Sign(ctx, &pb.SignRequest{Path: string(p), Version: uint64(v), Ttl: durationpb.New(ttl)})
}
