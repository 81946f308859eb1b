//go:build linux

package harness

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const sampleEvery = 100 * time.Millisecond

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// Process is one run of a program.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed

	mu   sync.Mutex
	peak int64
}

// Spawn starts cmd so that it cannot outlive this program.
func Spawn(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 10 * time.Second // for its pipes to drain, on a loaded machine
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.await()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// await samples memory until the process ends. The kernel's own figure at exit
// is no use, because it includes the parent's memory from before exec.
func (p *Process) await() {
	exited := make(chan error, 1)
	go func() { exited <- p.cmd.Wait() }()
	for tick := time.Tick(sampleEvery); ; {
		select {
		case <-tick:
			p.PeakRSS()
		case p.err = <-exited:
			close(p.done)
			return
		}
	}
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not ended. A frozen one has not.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the end, and fails unless the exit status was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) {
	p.PeakRSS()
	_ = p.cmd.Process.Signal(sig) // fails only for a process that has ended
}

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM, and fails unless the process exits in time with status 0.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT)
	select {
	case <-p.done:
		return p.err
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // leaves the stacks in its log
		<-p.done
		return fmt.Errorf("still running %v after SIGTERM", Patience)
	}
}

// PeakRSS returns the most bytes that the process has had resident. For one
// that ended by itself, that is as of its last 100 ms.
func (p *Process) PeakRSS() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Running() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		if m := highWater.FindSubmatch(status); m != nil {
			kib, _ := strconv.ParseInt(string(m[1]), 10, 64)
			p.peak = max(p.peak, kib<<10)
		}
	}
	return p.peak
}
