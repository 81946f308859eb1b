//go:build linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
)

// site is a cluster as one user sees it. Its methods end the test on failure.
type site struct {
	*harness.Cluster
	t   *testing.T
	cli harness.CLI
}

// step runs a subtest, and ends the test if it fails, because later steps build
// on earlier ones.
func (s site) step(name string, f func(s site)) {
	s.t.Helper()
	if !s.t.Run(name, func(t *testing.T) { f(site{s.Cluster, t, s.cli}) }) {
		s.t.FailNow()
	}
}

func (s site) check(err error) {
	s.t.Helper()
	harness.Check(s.t, err)
}

func (s site) eventually(check func() error) {
	s.t.Helper()
	harness.Eventually(s.t, check)
}

// as returns the site as the holder of another token sees it.
func (s site) as(token string) site {
	s.cli.Token = token
	return s
}

// feeding returns a site whose next command reads data from stdin.
func (s site) feeding(data []byte) site {
	s.cli.Stdin = bytes.NewReader(data)
	return s
}

func (s site) try(args ...string) (harness.Result, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	return s.cli.Run(ctx, args...)
}

// run returns what a command that must succeed printed.
func (s site) run(args ...string) string {
	s.t.Helper()
	r, err := s.try(args...)
	s.check(err)
	return strings.TrimSpace(r.Stdout)
}

func (s site) start(args ...string) *harness.Job {
	s.t.Helper()
	job, err := s.cli.Start(s.t.Context(), args...)
	s.check(err)
	s.t.Cleanup(job.Kill)
	return job
}

func (s site) finish(jobs ...*harness.Job) {
	s.t.Helper()
	for _, job := range jobs {
		_, err := job.Result()
		s.check(err)
	}
}

func (s site) json(out any, args ...string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Patience)
	defer cancel()
	s.check(s.cli.JSON(ctx, out, args...))
}

// refuses runs a command that must fail, with a message that matches pattern.
func (s site) refuses(pattern string, args ...string) {
	s.t.Helper()
	r, err := s.try(args...)
	if r.Code <= 0 || errors.Is(err, harness.ErrCrash) {
		s.t.Fatalf("spate %.80q should be refused, but gave %v\n%s", args, err, r.Stdout)
	}
	s.mentions(r.Stderr, pattern)
}

// mentions checks that text matches each pattern, in any case.
func (s site) mentions(text string, patterns ...string) {
	s.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?i)" + pattern).MatchString(text) {
			s.t.Errorf("want a mention of %q in:\n%s", pattern, text)
		}
	}
}

func (s site) token(role string, flags ...string) string {
	s.t.Helper()
	token, err := s.cli.NewToken(s.t.Context(), role, flags...)
	s.check(err)
	return token
}

// receipt is what `put --json` prints.
type receipt struct {
	Version  uint64 `json:"version"`
	URL      string `json:"url"`
	SHA256   string `json:"sha256"`
	Size     int64  `json:"size"`
	Uploaded int64  `json:"sent_bytes"`
}

func (s site) put(source, name string, flags ...string) (r receipt) {
	s.t.Helper()
	s.json(&r, append([]string{"put", source, name}, flags...)...)
	return r
}

func (s site) putFile(data []byte, name string, flags ...string) receipt {
	s.t.Helper()
	return s.put(s.file(data), name, flags...)
}

// beginPut starts a put from stdin, and gives it the first of its bytes.
func (s site) beginPut(name string, first []byte) (put *harness.Job, rest io.WriteCloser) {
	s.t.Helper()
	r, w, err := os.Pipe()
	s.check(err)
	s.t.Cleanup(func() { w.Close() })
	s.cli.Stdin = r
	put = s.start("put", "-", name)
	s.check(r.Close())
	_, err = w.Write(first)
	s.check(err)
	return put, w
}

// feed ends the input of a put that beginPut started.
func (s site) feed(rest io.WriteCloser, data []byte) {
	s.t.Helper()
	_, err := rest.Write(data)
	s.check(errors.Join(err, rest.Close()))
}

// versions lists the numbers of a release's versions, oldest first.
func (s site) versions(name string) (numbers []uint64) {
	s.t.Helper()
	var listed []struct{ Version uint64 }
	s.json(&listed, "versions", name)
	for _, v := range slices.Backward(listed) {
		numbers = append(numbers, v.Version)
	}
	return numbers
}

func (s site) status() *harness.Status {
	s.t.Helper()
	status, err := s.Status(s.t.Context())
	s.check(err)
	return status
}

func (s site) settle() {
	s.t.Helper()
	s.check(s.Settled(s.t.Context()))
}
