package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/token"
	"spate/internal/units"
	"spate/proto/pb"
)

type tokenJSON struct {
	ID        string     `json:"id"`
	Role      string     `json:"role"`
	Prefix    string     `json:"prefix"`
	CreatedAt *time.Time `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
}

type newTokenJSON struct {
	Token string `json:"token"`
	tokenJSON
}

func tokenOf(t *pb.Token) tokenJSON {
	return tokenJSON{t.GetId(), t.GetRole(), t.GetPrefix(), timeOf(t.GetCreatedAt()), timeOf(t.GetExpiresAt())}
}

var tokenTitles = []string{"ID", "ROLE", "PREFIX", "CREATED", "EXPIRES"}

func (t tokenJSON) row() []string {
	return []string{t.ID, t.Role, orDash(t.Prefix), clock(t.CreatedAt), clock(t.ExpiresAt)}
}

func (a *app) tokenCommand() *cobra.Command {
	return family("token", "Create, list and revoke tokens",
		a.tokenCreateCommand(),
		a.reports(a.calls(&cobra.Command{
			Use:     "ls",
			Short:   "List the valid tokens, without their secrets",
			Example: "  spate token ls",
			Args:    operands(0, 0),
		}, a.listTokens)),
		a.reports(a.calls(&cobra.Command{
			Use:     "revoke ID",
			Short:   "Make a token stop working, on open connections too",
			Long:    "Revoke the token with this ID, or a whole token. Servers that joined with it stay members.",
			Example: "  spate token revoke k3vq7xw2ab",
			Args:    operands(1, 1),
		}, a.revokeToken)),
	)
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var role cluster.Role
	var req pb.CreateTokenRequest
	cmd := &cobra.Command{
		Use:   "create --role ROLE",
		Short: "Print a new token",
		Long: `Print a new token and nothing else. It cannot be shown again. Tokens for joining
(coordinator, node) last 24 hours by default; publisher and admin tokens last until revoked.`,
		Example: "  spate token create --role node\n  spate token create --role publisher --prefix games/ --ttl 90d",
		Args:    operands(0, 0),
	}
	ttl := func(s string) (*durationpb.Duration, error) {
		d, err := units.ParseDuration(s)
		return durationpb.New(d), err
	}
	cmd.Flags().Var(parsed(&role, "", cluster.ParseRole), "role", "`ROLE`: coordinator, node, publisher or admin (required)")
	cmd.Flags().StringVar(&req.Prefix, "prefix", "", "limit a publisher to names under `PREFIX`")
	cmd.Flags().Var(parsed(&req.Ttl, "", ttl), "ttl", "`DURATION` for which it works; 0 for ever")
	must(cmd.MarkFlagRequired("role"))
	offer(cmd, "role", "coordinator", "node", "publisher", "admin")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		req.Role = string(role)
		r, err := c.Admin.CreateToken(ctx, &req)
		if err != nil {
			return err
		}
		return report(a, newTokenJSON{r.Token, tokenOf(r.Record)}, func() { a.say("%s", r.Token) })
	}))
}

func (a *app) listTokens(ctx context.Context, c *client.Client, _ []string) error {
	r, err := c.Admin.ListTokens(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	tokens := each(r.Tokens, tokenOf)
	return report(a, tokens, func() { a.table(tableOf(tokens, tokenJSON.row, tokenTitles...)) })
}

func (a *app) revokeToken(ctx context.Context, c *client.Client, args []string) error {
	id := args[0]
	if whole, err := token.Parse(id); err == nil {
		id = string(whole.ID)
	}
	o, err := c.Admin.RevokeToken(ctx, &pb.RevokeTokenRequest{Id: id})
	if err != nil {
		return err
	}
	return a.changed(o, "Revoked token %s.", id)
}
