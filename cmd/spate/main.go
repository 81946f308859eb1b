// Spate is a self-hosted CDN for big downloads: its daemons and its client.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"spate/internal/daemon"
)

// app is what every command shares: the streams, and the common flags.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	token *string // --token, if given
	json  bool    // --json

	started bool // the command line was accepted
	serving bool // a signal is the command's usual end, so a failure to stop is news
	// writeErr is the first failure to write a result, which fails the command.
	writeErr error
}

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() { // ends with the process
		<-signals
		cancel()
		<-signals
		os.Exit(int(exitInterrupted))
	}()
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(int(a.run(ctx, os.Args[1:])))
}

func (a *app) run(ctx context.Context, args []string) exitCode {
	root := a.rootCommand()
	tightenBuiltIns(root)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	return a.conclude(ctx, cmd, err)
}

// conclude reports how cmd ended.
func (a *app) conclude(ctx context.Context, cmd *cobra.Command, err error) exitCode {
	if err == nil {
		err = a.writeErr
	}
	switch {
	case err == nil:
		return exitOK
	case ctx.Err() != nil && (!a.serving || cancelled(err)):
		err = failf(exitInterrupted, "interrupted")
	case !a.started:
		err = exitError{exitUsage, err}
	}
	a.complain(err)
	code := codeOf(err)
	if code == exitUsage {
		fmt.Fprintf(a.stderr, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "spate",
		Short: "A self-hosted CDN for big downloads",
		Long: `Spate puts large files on every server of a private CDN, pays for each byte once
per data centre (IDC), and sends each downloader to the best server on their carrier.

` + exitCodeHelp,
		Example: `  spate dev                       # a whole cluster on this machine
  spate put client.zip games/     # publish a file
  spate get games/client.zip      # fetch it back`,
		Version:       daemon.Build(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// Cobra makes these checks only after this hook.
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			err := cmd.ValidateFlagGroups()
			a.started = err == nil
			return err
		},
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("spate {{.Version}}\n")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Run servers:", a.devCommand(), a.coordinatorCommand(), a.nodeCommand())
	section("Publish and fetch:", a.putCommand(), a.getCommand(), a.lsCommand(), a.versionsCommand(),
		a.promoteCommand(), a.rollbackCommand(), a.rmCommand(), a.signCommand())
	section("Look:", a.statusCommand(), a.watchCommand(), a.whereCommand())
	section("Administer:", a.loginCommand(), a.tokenCommand(), a.memberCommand(), a.routeCommand(),
		a.iplibCommand(), a.configCommand(), a.backupCommand(), a.restoreCommand(), a.recoverCommand())
	root.AddCommand(a.versionCommand())
	a.completeOperands(root)
	// Otherwise "spate --json ls" would take ls for the flag's value.
	must(a.reports(root).Flags().MarkHidden("json"))
	return root
}

// tightenBuiltIns makes Cobra's own commands fail for a name that they do not
// know. They would print their help and exit 0, even into a completion script.
func tightenBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  spate help put"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.Example = "  source <(spate completion bash)"
			cmd.Args, cmd.RunE = nil, needsMember
		}
	}
}

// family is a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, DisableFlagsInUseLine: true}
	var examples []string
	for _, member := range members {
		example, _, _ := strings.Cut(member.Example, "\n")
		examples = append(examples, example)
		cmd.AddCommand(member)
	}
	cmd.Example, cmd.RunE = strings.Join(examples, "\n"), needsMember
	return cmd
}

func needsMember(cmd *cobra.Command, _ []string) error {
	return usagef("%s needs one of: %s", cmd.Name(), strings.Join(each(cmd.Commands(), (*cobra.Command).Name), ", "))
}

// operands accepts from least to most arguments, and otherwise shows the form.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}
