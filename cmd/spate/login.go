package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/cluster"
)

const maxTokenInput = 64 << 10

type loginJSON struct {
	Token     tokenJSON `json:"token"`
	Addresses []string  `json:"addresses"`
	BaseURL   string    `json:"base_url"`
	File      string    `json:"file"`
}

func (a *app) loginCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "login [TOKEN]",
		Short: "Check a token and save it for later commands",
		Long: `Check a token with its cluster and save it, readable only by you. Without TOKEN it is
read from stdin, which keeps it out of the shell's history. Delete the file to log out.`,
		Example: "  spate login < /var/lib/spate/admin.token\n  spate login",
		Args:    operands(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			text := optional(args, 0)
			if len(args) == 0 || text == "-" {
				if text, err = a.readSecret(); err != nil {
					return err
				}
			}
			return a.login(cmd.Context(), text)
		},
	})
}

func (a *app) login(ctx context.Context, text string) error {
	cred, err := parseCredential(text, "login")
	if err != nil {
		return err
	}
	c := client.New(cred.Token)
	defer c.Close()
	who, err := c.Publisher.Whoami(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	t := tokenOf(who.GetToken())
	if cluster.Role(t.Role).Joins() {
		return failf(exitDenied, "this token is for 'spate %s --join': log in with a publisher or an admin token", t.Role)
	}
	// The token may predate some coordinators, and its own may be the only
	// addresses that work from here.
	for _, address := range who.Addresses {
		if !slices.Contains(cred.Addresses, address) {
			cred.Addresses = append(cred.Addresses, address)
		}
	}
	path, err := loginFile.save(cred.Token)
	if err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	if os.Getenv(tokenVariable) != "" {
		a.note("%s is set, and is used instead of this login until you unset it.", tokenVariable)
	}
	return report(a, loginJSON{t, cred.Addresses, who.BaseUrl, path}, func() {
		role := t.Role
		if t.Prefix != "" {
			role += " of " + t.Prefix
		}
		a.say("Logged in to %s as %s (token %s). Saved in %s.", who.BaseUrl, role, t.ID, path)
	})
}

// readSecret reads stdin, without echo if that is a terminal.
func (a *app) readSecret() (string, error) {
	f, ok := a.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		text, err := io.ReadAll(io.LimitReader(a.stdin, maxTokenInput))
		return string(text), err
	}
	// In raw mode Ctrl-C arrives as input, so the terminal is always restored.
	state, err := term.MakeRaw(int(f.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(f.Fd()), state) }()
	text, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{f, a.stderr}, "").ReadPassword("Token: ")
	if err != nil {
		return "", failf(exitInterrupted, "no token was entered")
	}
	return text, nil
}
