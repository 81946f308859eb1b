//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"spate/e2e/harness"
)

// output runs a command to its end, and returns what it printed.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := harness.Spawn(cmd)
	if err == nil {
		err = p.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.2000s%.2000s", cmd, err, &stderr, &stdout)
	}
	return stdout.Bytes(), nil
}

// A program is a peer's process that runs until its trial ends.
type program struct {
	stdin io.Writer
	lines *bufio.Reader // of stdout and stderr
	name  string
}

// start starts cmd, which must have been made with the trial's context.
func (t *trial) start(cmd *exec.Cmd) (*program, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	t.after(r.Close)
	cmd.Stdout, cmd.Stderr = w, w
	p, err := harness.Spawn(cmd)
	if err != nil {
		return nil, err
	}
	t.after(func() error { p.Kill(); return nil })
	return &program{stdin: stdin, lines: bufio.NewReader(r), name: fmt.Sprintf("%.100s", cmd)}, nil
}

// await reads up to a line that contains text.
func (p *program) await(text string) error {
	var seen strings.Builder
	for {
		line, err := p.lines.ReadString('\n')
		if strings.Contains(line, text) {
			return nil
		}
		if seen.WriteString(line); err != nil {
			last := seen.String()[max(0, seen.Len()-1000):]
			return fmt.Errorf("%s ended without saying %q:\n%s", p.name, text, last)
		}
	}
}

// together calls do for all items at once.
func together[T any](items []T, do func(int, T) error) error {
	errs := make(chan error)
	for i, item := range items {
		go func() { errs <- do(i, item) }()
	}
	var first error
	for range items {
		if err := <-errs; first == nil {
			first = err
		}
	}
	return first
}

// awaitPort waits until a server listens.
func awaitPort(ctx context.Context, dial dialer, address string) error {
	return harness.Until(ctx, func() error {
		conn, err := dial(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
