package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback is a hint, and the sync that follows reports any failure.
func startWriteback(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// setDirect turns O_DIRECT on or off, and reports whether it could.
func setDirect(f *os.File, on bool) bool {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, flags)
	return err == nil
}
