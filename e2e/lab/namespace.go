//go:build linux

package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// A namespace is a network namespace's name, as `ip netns` knows it.
type namespace string

func (ns namespace) path() string { return "/run/netns/" + string(ns) }

// wrap returns a command line that becomes argv, inside the namespace.
func (ns namespace) wrap(argv ...string) []string {
	return append([]string{"nsenter", "--net=" + ns.path()}, argv...)
}

// enter runs f on a thread that is inside the namespace. Sockets and devices
// that f opens stay there; goroutines that it starts are outside.
func (ns namespace) enter(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	target, err := os.Open(ns.path())
	if err != nil {
		return err
	}
	defer target.Close()
	if err := unix.Setns(int(target.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("enter %s: %w", ns, err)
	}
	defer func() {
		if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(fmt.Sprintf("a thread is stuck in %s: %v", ns, err))
		}
	}()
	return f()
}

func (ns namespace) sysctl(key, value string) error {
	return ns.enter(func() error { return os.WriteFile("/proc/sys/"+key, []byte(value), 0) })
}

func (ns namespace) ip(s script) error  { return s.feed(ns.wrap("ip", "-batch", "-")...) }
func (ns namespace) tc(s script) error  { return s.feed(ns.wrap("tc", "-batch", "-")...) }
func (ns namespace) nft(s script) error { return s.feed(ns.wrap("nft", "-f", "-")...) }

// A script is lines for one run of ip, tc or nft.
type script []string

func (s *script) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func (s script) feed(argv ...string) error {
	if len(s) == 0 {
		return nil
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(s, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, bytes.TrimSpace(out))
	}
	return nil
}
