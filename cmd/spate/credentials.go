package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/atomicfile"
	"spate/internal/client"
	"spate/internal/token"
)

const tokenVariable = "SPATE_TOKEN"

// tokenFile is the name of a token kept in the user's configuration directory.
type tokenFile string

const (
	loginFile tokenFile = "login.json"
	devFile   tokenFile = "dev.json"
)

type savedToken struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
}

const savedFormat = 1

func (f tokenFile) path() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "spate", string(f)), err
}

// save returns the file's path.
func (f tokenFile) save(t token.Token) (string, error) {
	path, err := f.path()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, writeJSON(path, savedToken{savedFormat, t.Encode()})
}

// load fails with fs.ErrNotExist when no token is saved.
func (f tokenFile) load() (credential, error) {
	path, err := f.path()
	if err != nil {
		return credential{}, fs.ErrNotExist
	}
	var saved savedToken
	if err := readJSON(path, &saved); err != nil {
		return credential{}, err
	}
	return parseCredential(saved.Token, path)
}

func writeJSON[T any](path string, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'))
}

// readJSON reads a file of the CLI's own, unless its format is a newer one.
func readJSON[T any](path string, v *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var stamp struct{ Format int }
	if json.Unmarshal(data, &stamp) == nil && stamp.Format > savedFormat {
		return fmt.Errorf("%s was written by a newer spate: upgrade this one", path)
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s is damaged; remove it: %w", path, err)
	}
	return nil
}

// credential is a token and where it came from, which an error should say.
type credential struct {
	token.Token
	source string
}

func parseCredential(text, source string) (credential, error) {
	t, err := token.Parse(text)
	if err != nil {
		return credential{}, failf(exitDenied, "%s: %w", source, err)
	}
	return credential{t, source}, nil
}

// credential finds the token that commands use.
func (a *app) credential(ctx context.Context) (credential, error) {
	if a.token != nil {
		return parseCredential(*a.token, "--token")
	}
	if text := os.Getenv(tokenVariable); text != "" {
		return parseCredential(text, tokenVariable)
	}
	if c, err := loginFile.load(); !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	// A killed 'spate dev' leaves its file behind.
	if c, err := devFile.load(); err == nil && listens(ctx, c.Addresses) {
		c.source = "the last 'spate dev'"
		return c, nil
	}
	return credential{}, failf(exitDenied, "no token: run 'spate login', set %s, pass --token, or start 'spate dev'", tokenVariable)
}

func listens(ctx context.Context, addresses []string) bool {
	for _, address := range addresses {
		if conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close() == nil
		}
	}
	return false
}

// call is the work of a command that talks to a cluster.
type call func(ctx context.Context, c *client.Client, args []string) error

// calls makes cmd run do with a client.
func (a *app) calls(cmd *cobra.Command, do call) *cobra.Command {
	a.tokenFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.connected(cmd.Context(), func(c *client.Client) error { return do(cmd.Context(), c, args) })
	}
	return cmd
}

// tokenFlag tells an empty --token from none, so that an unset shell variable
// does not send a command to another cluster.
func (a *app) tokenFlag(cmd *cobra.Command) {
	given := func(s string) (*string, error) { return &s, nil }
	cmd.Flags().Var(parsed(&a.token, "", given), "token", "use `TOKEN` instead of SPATE_TOKEN or the saved login")
}

func (a *app) connected(ctx context.Context, do func(*client.Client) error) error {
	cred, err := a.credential(ctx)
	if err != nil {
		return err
	}
	c := client.New(cred.Token)
	defer c.Close()
	err = do(c)
	if code := codeOf(err); code == exitDenied || code == exitUnavailable {
		return fmt.Errorf("%w\n(using token %s, from %s)", err, cred.ID, cred.source)
	}
	return err
}
