//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"

	"spate/internal/cluster"
)

var readyLine = regexp.MustCompile(`\bmsg=ready\b|"msg":"ready"`)

// Spec describes a daemon. Only a node's IDC is required.
type Spec struct {
	Name     string     // by default c1, c2... for coordinators and IDC-1, IDC-2... for nodes
	IDC      string     // nodes only
	Carriers []string   // nodes only
	IP       netip.Addr // by default a loopback address of its own
	Netns    string     // a named network namespace to run in
	Join     string     // by default a token made for it
	Data     string     // its data directory; by default one in the cluster's
	Flags    []string   // come last on the command line
	Env      []string   // KEY=VALUE
}

// Daemon is a coordinator or a node, across its restarts.
type Daemon struct {
	Spec
	Role cluster.Role
	Dir  string // its data directory

	home    string
	logPath string

	mu      sync.Mutex
	process *Process // the latest; nil before the first start
	peak    int64    // of the earlier ones
}

// Address is the daemon's cluster port, as host:port.
func (d *Daemon) Address() string { return d.at(d.ports().Cluster) }

// HTTPAddress is the daemon's download port, as host:port.
func (d *Daemon) HTTPAddress() string { return d.at(d.ports().HTTP) }

// AdminAddress is the daemon's admin port, as host:port.
func (d *Daemon) AdminAddress() string { return d.at(d.ports().Admin) }

func (d *Daemon) at(port uint16) string { return netip.AddrPortFrom(d.IP, port).String() }

func (d *Daemon) ports() Ports {
	if d.Role == cluster.Node {
		return NodePorts
	}
	return CoordinatorPorts
}

// URL returns the plain HTTP URL of a path on the download port.
func (d *Daemon) URL(path string) string { return "http://" + d.HTTPAddress() + EscapePath(path) }

// Args returns the daemon's command line, which is the same at every start.
func (d *Daemon) Args() []string {
	args := []string{string(d.Role), "--data", d.Dir, "--name", d.Name}
	args = append(args, "--listen", d.Address(), "--http", d.HTTPAddress(), "--admin", d.AdminAddress())
	if d.Join != "" {
		args = append(args, "--join", d.Join)
	}
	if d.Role == cluster.Node {
		args = append(args, "--idc", d.IDC)
	}
	for _, carrier := range d.Carriers {
		args = append(args, "--carrier", carrier)
	}
	return append(args, d.Flags...)
}

// Start starts a daemon that is not running, and waits until it logs that it
// is ready. If it exits instead, the error ends with what it logged.
func (d *Daemon) Start(ctx context.Context) error {
	logged := len(d.Log())
	p, err := d.spawn()
	if err == nil {
		err = Until(ctx, func() error {
			if p.Running() && !readyLine.MatchString(d.Log()[logged:]) {
				return errors.New("it has not logged that it is ready")
			}
			return nil
		})
	}
	if err == nil && !p.Running() {
		err = fmt.Errorf("it exited: %v", p.cmd.ProcessState)
	}
	if err != nil {
		return fmt.Errorf("start %s: %w\n%s", d.Name, err, tail(d.Log()[logged:]))
	}
	return nil
}

func (d *Daemon) spawn() (*Process, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.process != nil {
		if d.process.Running() {
			return nil, errors.New("it is running already")
		}
		d.peak = max(d.peak, d.process.PeakRSS())
	}
	log, err := os.OpenFile(d.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd, err := command(context.Background(), d.Netns, d.home, d.Env, d.Args())
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	p, err := Spawn(cmd)
	if err == nil {
		d.process = p
	}
	return p, err
}

// Process returns the daemon's latest process, or nil if it never started.
func (d *Daemon) Process() *Process {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.process
}

// Running reports whether the daemon has a process, frozen or not.
func (d *Daemon) Running() bool {
	p := d.Process()
	return p != nil && p.Running()
}

// Kill is kill -9, and waits for the end.
func (d *Daemon) Kill() {
	if d.Running() {
		d.Process().Kill()
	}
}

// Stop sends SIGTERM, and fails unless the daemon exits cleanly.
func (d *Daemon) Stop() error {
	if !d.Running() {
		return nil
	}
	if err := d.Process().Stop(); err != nil {
		return fmt.Errorf("stop %s: %w", d.Name, err)
	}
	return nil
}

// Restart is Stop and then Start.
func (d *Daemon) Restart(ctx context.Context) error {
	if err := d.Stop(); err != nil {
		return err
	}
	return d.Start(ctx)
}

// Freeze makes the daemon silent, with its connections open, until Thaw.
func (d *Daemon) Freeze() { d.Process().Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (d *Daemon) Thaw() { d.Process().Signal(syscall.SIGCONT) }

// Log returns what all the daemon's processes have printed.
func (d *Daemon) Log() string {
	data, _ := os.ReadFile(d.logPath) // missing until the first start
	return string(data)
}

// PeakRSS returns the most bytes that any of its processes has had resident.
func (d *Daemon) PeakRSS() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.process == nil {
		return 0
	}
	return max(d.peak, d.process.PeakRSS())
}

// DiskUse returns the bytes of disk that the data directory takes, as du does.
func (d *Daemon) DiskUse() (total int64, err error) {
	err = filepath.Walk(d.Dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		} else if !errors.Is(err, fs.ErrNotExist) { // the daemon is deleting too
			return err
		}
		return nil
	})
	return total, err
}
