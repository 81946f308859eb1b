//go:build linux

package harness

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

const (
	tailLines  = 40
	crashBytes = 6000
)

// ErrCrash marks a data race or a panic, even one that was contained.
var ErrCrash = errors.New("data race or panic")

var crashLine = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: |SIGQUIT: )|\bpanicked\b|\bpanic serving\b`)

// FindCrash returns the first data race or panic in a process's output.
func FindCrash(output string) error {
	at := crashLine.FindStringIndex(output)
	if at == nil {
		return nil
	}
	return fmt.Errorf("%w:\n%.*s", ErrCrash, crashBytes, output[at[0]:])
}

// Crashes returns the first data race or panic in each daemon's log.
func (c *Cluster) Crashes() error {
	var errs []error
	for _, d := range c.Daemons() {
		if err := FindCrash(d.Log()); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", d.Name, err))
		}
	}
	return errors.Join(errs...)
}

// DumpLogs writes the end of every daemon's log.
func (c *Cluster) DumpLogs(w io.Writer) {
	for _, d := range c.Daemons() {
		fmt.Fprintf(w, "---- %s at %s, running: %t\n%s\n", d.Name, d.IP, d.Running(), tail(d.Log()))
	}
}

func tail(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(len(lines)-tailLines, 0):], "\n")
}
