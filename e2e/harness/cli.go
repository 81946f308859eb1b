//go:build linux

package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// CLI runs client commands. It is a value: copy it to change a field.
type CLI struct {
	Home  string // stands for $HOME, and is the working directory
	Token string // given as $SPATE_TOKEN, unless empty
	Netns string // a named network namespace to run in
	Env   []string
	Stdin io.Reader
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Code           int // its exit status; -1 if a signal ended it
	PeakRSS        int64
}

// Job is a command that has started.
type Job struct {
	*Process
	args           []string
	stdout, stderr bytes.Buffer
}

// Start starts `spate args...`, which is killed if ctx ends.
func (c CLI) Start(ctx context.Context, args ...string) (*Job, error) {
	cmd, err := c.Command(ctx, args...)
	if err != nil {
		return nil, err
	}
	j := &Job{args: args}
	cmd.Stdout, cmd.Stderr = &j.stdout, &j.stderr
	if j.Process, err = Spawn(cmd); err != nil {
		return nil, err
	}
	return j, nil
}

// Command prepares `spate args...` for Spawn, for a caller that wants to read
// its output while it runs.
func (c CLI) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	env := c.Env
	if c.Token != "" {
		env = append([]string{"SPATE_TOKEN=" + c.Token}, env...)
	}
	cmd, err := command(ctx, c.Netns, c.Home, env, args)
	if err == nil {
		cmd.Stdin = c.Stdin
	}
	return cmd, err
}

// Result waits for the command. Unless it succeeded, the error has its stderr.
func (j *Job) Result() (Result, error) {
	err := j.Wait()
	r := Result{Stdout: j.stdout.String(), Stderr: j.stderr.String(), Code: j.cmd.ProcessState.ExitCode(), PeakRSS: j.PeakRSS()}
	if crash := FindCrash(r.Stderr); crash != nil {
		return r, fmt.Errorf("spate %.200s: %w", strings.Join(j.args, " "), crash)
	}
	if err != nil {
		return r, fmt.Errorf("spate %.200s: %w\n%s", strings.Join(j.args, " "), err, tail(r.Stderr))
	}
	return r, nil
}

// Run is Start and then Result.
func (c CLI) Run(ctx context.Context, args ...string) (Result, error) {
	j, err := c.Start(ctx, args...)
	if err != nil {
		return Result{}, err
	}
	return j.Result()
}

// JSON runs a command with --json and decodes its output into out.
func (c CLI) JSON(ctx context.Context, out any, args ...string) error {
	r, err := c.Run(ctx, slices.Concat(args, []string{"--json"})...)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(r.Stdout), out); err != nil {
		return fmt.Errorf("decode the output of spate %s: %w\n%s", args[0], err, tail(r.Stdout))
	}
	return nil
}

// NewToken creates a token. The flags are those of `spate token create`.
func (c CLI) NewToken(ctx context.Context, role string, flags ...string) (string, error) {
	r, err := c.Run(ctx, append([]string{"token", "create", "--role", role}, flags...)...)
	return strings.TrimSpace(r.Stdout), err
}

// EscapePath turns a release's or a file's name into the path of a URL.
func EscapePath(name string) string {
	return (&url.URL{Path: "/" + strings.TrimPrefix(name, "/")}).EscapedPath()
}

// command prepares the binary to run with none of the user's own settings,
// logins or proxies.
func command(ctx context.Context, netns, home string, env, args []string) (*exec.Cmd, error) {
	program, err := Binary()
	if err != nil {
		return nil, err
	}
	if netns != "" { // ip does not fork, so the PID is still the binary's
		program, args = "ip", slices.Concat([]string{"netns", "exec", netns, program}, args)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = home
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"TMPDIR=" + home,
		"XDG_CONFIG_HOME=" + filepath.Join(home, ".config"),
		"GORACE=atexit_sleep_ms=0",
	}, env...)
	return cmd, nil
}
