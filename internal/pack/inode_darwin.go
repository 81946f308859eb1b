package pack

import (
	"io/fs"
	"syscall"
)

func inodeOf(info fs.FileInfo) inode {
	st := info.Sys().(*syscall.Stat_t)
	return inode{device: uint64(st.Dev), number: st.Ino, changed: st.Ctimespec.Nano()}
}
