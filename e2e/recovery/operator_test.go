//go:build linux

package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
	"spate/internal/cluster"
	"spate/internal/token"
)

// operator runs one cluster. Its methods end the test on failure.
type operator struct {
	*harness.Cluster
	t *testing.T
}

func operate(t *testing.T, shape harness.Shape) operator {
	t.Helper()
	t.Parallel()
	return operator{harness.New(t, shape), t}
}

func (o operator) check(err error) {
	o.t.Helper()
	harness.Check(o.t, err)
}

func (o operator) eventually(check func() error) {
	o.t.Helper()
	harness.Eventually(o.t, check)
}

func (o operator) try(args ...string) (harness.Result, error) {
	ctx, cancel := context.WithTimeout(o.t.Context(), harness.Patience)
	defer cancel()
	return o.CLI.Run(ctx, args...)
}

func (o operator) run(args ...string) string {
	o.t.Helper()
	r, err := o.try(args...)
	o.check(err)
	return strings.TrimSpace(r.Stdout)
}

// report runs a command with --json.
func report[T any](o operator, args ...string) (out T) {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), harness.Patience)
	defer cancel()
	o.check(o.CLI.JSON(ctx, &out, args...))
	return out
}

func matches(text, pattern string) error {
	if !regexp.MustCompile(pattern).MatchString(text) {
		return fmt.Errorf("want %q in:\n%s", pattern, text)
	}
	return nil
}

// says waits until a command prints something that matches pattern.
func (o operator) says(pattern string, args ...string) {
	o.t.Helper()
	o.eventually(func() error {
		r, err := o.try(args...)
		return errors.Join(err, matches(r.Stdout, pattern))
	})
}

// refuses runs a command that must fail with a message that matches pattern.
func (o operator) refuses(pattern string, args ...string) {
	o.t.Helper()
	r, err := o.try(args...)
	o.check(refusal(r, err, pattern))
}

func refusal(r harness.Result, err error, pattern string) error {
	if r.Code <= 0 || errors.Is(err, harness.ErrCrash) {
		return errors.Join(fmt.Errorf("want a refusal with %q, got status %d:\n%s", pattern, r.Code, r.Stdout), err)
	}
	return matches(r.Stderr, pattern)
}

func (o operator) file(data []byte) string {
	o.t.Helper()
	path := filepath.Join(o.t.TempDir(), "file")
	o.check(os.WriteFile(path, data, 0o600))
	return path
}

// put returns the new version's number.
func (o operator) put(name string, data []byte, flags ...string) uint64 {
	o.t.Helper()
	return report[struct{ Version uint64 }](o, append([]string{"put", o.file(data), name}, flags...)...).Version
}

func (o operator) token(role cluster.Role, flags ...string) string {
	o.t.Helper()
	created, err := o.CLI.NewToken(o.t.Context(), string(role), flags...)
	o.check(err)
	return created
}

func (o operator) parse(encoded string) token.Token {
	o.t.Helper()
	parsed, err := token.Parse(encoded)
	o.check(err)
	return parsed
}

// via returns the same token with only one coordinator's address.
func (o operator) via(coordinator *harness.Daemon, encoded string) string {
	o.t.Helper()
	parsed := o.parse(encoded)
	parsed.Addresses = []string{coordinator.Address()}
	return parsed.Encode()
}

// adminTokenOf reads the token that a coordinator wrote when it started.
func (o operator) adminTokenOf(coordinator *harness.Daemon) string {
	o.t.Helper()
	data, err := os.ReadFile(filepath.Join(coordinator.Dir, "admin.token"))
	o.check(err)
	return strings.TrimSpace(string(data))
}

func (o operator) start(daemons ...*harness.Daemon) {
	o.t.Helper()
	o.check(harness.StartAll(o.t.Context(), daemons...))
}

func (o operator) stop(daemons ...*harness.Daemon) {
	o.t.Helper()
	o.check(harness.StopAll(daemons...))
}

// define adds a daemon without starting it.
func (o operator) define(role cluster.Role, spec harness.Spec) *harness.Daemon {
	o.t.Helper()
	d, err := o.Define(role, spec)
	o.check(err)
	return d
}

// join starts a new member.
func (o operator) join(role cluster.Role, spec harness.Spec) *harness.Daemon {
	o.t.Helper()
	added, err := o.Add(o.t.Context(), role, spec)
	o.check(err)
	return added[0]
}

// wipe kills a daemon and leaves it an empty disk.
func (o operator) wipe(d *harness.Daemon) {
	o.t.Helper()
	d.Kill()
	o.check(os.RemoveAll(d.Dir))
}

// move gives a stopped daemon another address.
func (o operator) move(d *harness.Daemon) {
	o.t.Helper()
	var err error
	d.IP, err = o.NewIP()
	o.check(err)
}

// exits waits until a daemon ends by itself, for the given reason.
func (o operator) exits(d *harness.Daemon, pattern string) {
	o.t.Helper()
	o.eventually(func() error {
		if d.Running() {
			return fmt.Errorf("%s is still running", d.Name)
		}
		return nil
	})
	if d.Process().Wait() == nil {
		o.t.Errorf("%s exited with status 0", d.Name)
	}
	o.check(matches(d.Log(), pattern))
}

func (o operator) settle() {
	o.t.Helper()
	o.check(o.Settled(o.t.Context()))
}

func (o operator) status() *harness.Status {
	o.t.Helper()
	status, err := o.Status(o.t.Context())
	o.check(err)
	return status
}

// roles returns the leader and the other running coordinators.
func (o operator) roles() (leader *harness.Daemon, followers []*harness.Daemon) {
	o.t.Helper()
	leader, err := o.Leader(o.t.Context())
	o.check(err)
	return leader, slices.DeleteFunc(o.Coordinators(), func(d *harness.Daemon) bool { return d == leader || !d.Running() })
}
