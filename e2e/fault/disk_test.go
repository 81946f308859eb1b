//go:build linux

package fault

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"spate/e2e/harness"
	"spate/internal/atomicfile"
)

const (
	diskSize = 1 << 30

	// EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH stops a file system at
	// once. Neither its dirty pages nor its open journal entry reach the device.
	shutdownIoctl = 0x8004587d
	noLogFlush    = 2

	// With these options ext4 saves nothing that it was not asked to save.
	mountOptions = "commit=3600,data=writeback,noauto_da_alloc,noinit_itable"
)

// shelfScript removes a shelf when its input ends, however the test has ended.
const shelfScript = `read -r _; umount --recursive --lazy "$1"; rmdir "$1"`

// disksAvailable says why this machine cannot make disks, if it cannot.
func disksAvailable() error {
	if os.Geteuid() != 0 {
		return errors.New("mounting a disk needs root")
	}
	_, noProgram := exec.LookPath("mkfs.ext4")
	_, noLoop := os.Stat("/dev/loop-control")
	return errors.Join(noProgram, noLoop)
}

// newShelf returns a directory in memory for the images of disks.
func newShelf(t *testing.T) string {
	dir, err := os.MkdirTemp("", "spate-disks-")
	harness.Check(t, err)
	janitor := exec.Command("sh", "-c", shelfScript, "janitor", dir)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := janitor.StdinPipe()
	harness.Check(t, err)
	harness.Check(t, janitor.Start())
	t.Cleanup(func() { harness.Check(t, errors.Join(pipe.Close(), janitor.Wait())) })
	// `ip netns exec` copies the mounts. Sharing makes an unmount reach the copies.
	harness.Check(t, run("mount", "-t", "tmpfs", "--make-shared", "spate-disks", dir))
	return dir
}

func run(argv ...string) error {
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, out)
	}
	return nil
}

// disk is the mount point of one daemon's own ext4 file system.
type disk string

func (d disk) image() string  { return string(d) + ".img" }
func (d disk) data() string   { return filepath.Join(string(d), "data") }
func (d disk) filler() string { return filepath.Join(string(d), "filler") }

func (d disk) create() error {
	err := run("mkfs.ext4", "-q", "-m0", "-b4096", "-Jsize=8", "-Elazy_journal_init=1", d.image(), fmt.Sprint(diskSize>>10, "k"))
	return errors.Join(err, os.Mkdir(string(d), 0o700), d.mount())
}

// mount takes a new loop device each time. Another mount namespace may still
// hold the last one, and with it the file system that was shut down.
func (d disk) mount() error {
	const script = `device=$(losetup --find --show "$1") || exit; trap 'losetup --detach "$device"' EXIT; mount -o "$2" "$device" "$3"`
	return run("sh", "-c", script, "mount", d.image(), mountOptions, string(d))
}

// cutPower drops all that has not been synced, and checks that it did. The
// daemon must be dead.
func (d disk) cutPower(ctx context.Context) error {
	canary := filepath.Join(string(d), "canary")
	if err := os.WriteFile(canary, []byte("never synced"), 0o600); err != nil {
		return err
	}
	root, err := os.Open(string(d))
	if err != nil {
		return err
	}
	if err := errors.Join(unix.IoctlSetPointerInt(int(root.Fd()), shutdownIoctl, noLogFlush), root.Close()); err != nil {
		return fmt.Errorf("shut down %s: %w", d, err)
	}
	// A reader elsewhere in the test may keep it busy for a moment.
	if err := harness.Until(ctx, func() error { return unix.Unmount(string(d), 0) }); err != nil {
		return err
	}
	if err := d.mount(); err != nil {
		return err
	}
	if left, _ := os.ReadFile(canary); len(left) > 0 {
		return fmt.Errorf("a write that was not synced survived the power cut of %s", d)
	}
	return nil
}

// fill takes every free block, as another program on the server might.
func (d disk) fill() error {
	f, err := os.Create(d.filler())
	if err != nil {
		return err
	}
	defer f.Close()
	for at, step := int64(0), int64(diskSize); step >= 4096; {
		if err := unix.Fallocate(int(f.Fd()), 0, at, step); err == nil {
			at += step
		} else if errors.Is(err, unix.ENOSPC) {
			step /= 2
		} else {
			return fmt.Errorf("fill %s: %w", d, err)
		}
	}
	return nil
}

// empty undoes fill. The sync lets ext4 hand the blocks out again.
func (d disk) empty() error { return errors.Join(os.Remove(d.filler()), atomicfile.SyncDir(string(d))) }
