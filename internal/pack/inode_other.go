//go:build !linux && !darwin

package pack

import "io/fs"

func inodeOf(fs.FileInfo) inode { return inode{} }
