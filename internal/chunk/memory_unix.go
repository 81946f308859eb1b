//go:build unix

package chunk

import "golang.org/x/sys/unix"

// allocate maps a buffer outside the Go heap. Inside, each one would let the
// collector leave as much garbage again, and so double a daemon's peak.
func allocate() *Buffer {
	b, err := unix.Mmap(-1, 0, MaxSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic("out of memory: " + err.Error())
	}
	return (*Buffer)(b)
}

func free(b *Buffer) { _ = unix.Munmap(b[:]) }
