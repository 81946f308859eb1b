package main

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/internal/link"
	"spate/internal/pack"
	"spate/internal/screen"
	"spate/internal/token"
)

const maxDevNodes = 100

func (a *app) devCommand() *cobra.Command {
	var d devCluster
	cmd := &cobra.Command{
		Use:   "dev [PATH]",
		Short: "Run a whole cluster on this machine",
		Long: `Run a coordinator and several IDCs of nodes in this process, on 127.0.0.1. Publish PATH, or
else this program, and keep running. Your other spate commands find this cluster with no
flags, unless --token, SPATE_TOKEN or a saved login names another.`,
		Example: "  spate dev\n  spate dev ./build --data ./cluster --idcs 2 --nodes 4",
		Args:    operands(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if min(d.idcs, d.nodes) < 1 || d.idcs > maxDevNodes/d.nodes {
				return usagef("--idcs and --nodes must be at least 1, with at most %d nodes in all", maxDevNodes)
			}
			d.log = a.quietLog(slog.LevelError)
			err := a.dev(cmd.Context(), &d, optional(args, 0))
			if cmd.Context().Err() != nil {
				return nil
			}
			return err
		},
	}
	cmd.Flags().StringVar(&d.dir, "data", "", "keep the cluster in `DIR` for next time (default: a temporary directory)")
	cmd.Flags().IntVar(&d.idcs, "idcs", 3, "run `N` IDCs, each on its own carrier")
	cmd.Flags().IntVar(&d.nodes, "nodes", 2, "run `N` nodes in each IDC")
	must(cmd.MarkFlagDirname("data"))
	return cmd
}

func (a *app) dev(ctx context.Context, d *devCluster, path string) (err error) {
	if path == "" {
		if path, err = os.Executable(); err != nil {
			return err
		}
	}
	src, err := pack.Path(path)
	if err != nil {
		return err
	}
	dest, err := destination(path, "", src.IsTree())
	if err != nil {
		return err
	}
	if d.dir == "" {
		if d.dir, err = os.MkdirTemp("", "spate-dev-"); err != nil {
			return err
		}
		defer os.RemoveAll(d.dir)
	}
	return d.run(ctx, func(ctx context.Context, c *client.Client, admin token.Token) error {
		defer a.announce(admin)()
		a.say("Running a coordinator and %s in %s. Ctrl-C stops them.", count(d.idcs*d.nodes, "node"), count(d.idcs, "IDC"))
		if err := a.put(ctx, c, src, client.PutOptions{Name: dest}); codeOf(err) == exitRefused {
			a.complain(err)
		} else if err != nil {
			return err
		}
		a.suggest(ctx, d, admin, "http://"+d.addresses().HTTP+link.Live(dest), word(string(dest)), src.IsTree())
		<-ctx.Done()
		return nil
	})
}

// announce lets the user's other commands find the cluster, until withdraw.
func (a *app) announce(admin token.Token) (withdraw func()) {
	path, err := devFile.save(admin)
	if err != nil {
		a.note("Other commands will need a token, because it could not be saved: %v", err)
	}
	return func() {
		// A later 'spate dev' may have taken the file over.
		if saved, err := devFile.load(); err == nil && saved.ID == admin.ID {
			_ = os.Remove(path)
		}
	}
}

func (a *app) suggest(ctx context.Context, d *devCluster, admin token.Token, url, release string, tree bool) {
	a.say("")
	a.say("Try, in another terminal:")
	if found, err := a.credential(ctx); err != nil || found.ID != admin.ID {
		path, _ := filepath.Abs(d.tokenPath())
		a.say("  export %s=$(cat %s)", tokenVariable, word(path))
	}
	spate := programName()
	var t screen.Table
	if !tree {
		t.Add("curl -L -o download "+url, "# follow the redirect to a node")
	}
	t.Add(spate+" get "+release+" copy", "# fetch it from several nodes at once")
	t.Add(spate+" put FILE_OR_DIR", "# publish; do it again to see only changes sent")
	t.Add(spate+" where 202.96.128.86", "# see where a China Telecom user is sent")
	t.Add(spate+" status", "# look at the cluster")
	a.indented("  ", &t)
	a.say("")
	a.say("Console: http://%s/#token=%s", d.addresses().Admin, admin.Encode())
}

// programName is how to run this program again. After 'go run', that is the
// path of the binary in Go's cache.
func programName() string { return word(os.Args[0]) }
