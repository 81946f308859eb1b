//go:build linux

package lab

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// janitorScript waits for the end of its input, then empties and deletes the
// namespaces that its arguments name.
const janitorScript = `
read -r _
status=0
for ns; do
	[ -e "/run/netns/$ns" ] || continue
	pids=$(ip netns pids "$ns")
	[ -z "$pids" ] || kill -KILL $pids
	ip netns delete "$ns" || status=1
done
exit $status`

// A janitor is a process that removes a lab once its pipe from this process
// closes. No signal handler is involved, so a panic or SIGKILL is covered too.
type janitor struct {
	cmd  *exec.Cmd
	pipe io.Closer
}

func startJanitor(namespaces []namespace) (*janitor, error) {
	cmd := exec.Command("sh", "-c", janitorScript, "janitor")
	for _, ns := range namespaces {
		cmd.Args = append(cmd.Args, string(ns))
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's Ctrl-C
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the lab's janitor: %w", err)
	}
	return &janitor{cmd: cmd, pipe: pipe}, nil
}

func (j *janitor) sweep() error {
	j.pipe.Close()
	if err := j.cmd.Wait(); err != nil {
		return fmt.Errorf("remove the lab (see `ip netns list`): %w", err)
	}
	return nil
}
