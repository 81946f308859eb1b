package serve

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func (s *socket) canSplice() bool { return s.raw != nil }

// cork holds back partial packets, so that the ends of extents make none.
func (s *socket) cork(on bool) {
	value := 0
	if on {
		value = 1
	}
	_ = s.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
}

// awaitRoom returns once the send buffer has room. Like a write, it fails only
// when the peer takes nothing for the whole of the stall time.
func (s *socket) awaitRoom() error {
	if s.raw == nil {
		return nil
	}
	return s.persist(func() (taken int, err error) {
		before := -1
		err = s.raw.Write(func(fd uintptr) (done bool) {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
			if ready == 0 && err == nil && before < 0 {
				before = queued(fd)
			}
			return ready != 0 || err != nil
		})
		if err != nil {
			_ = s.raw.Control(func(fd uintptr) { taken = before - queued(fd) })
		}
		return taken, err
	})
}

// queued is the number of bytes that the peer has yet to acknowledge.
func queued(fd uintptr) int {
	n, _ := unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
	return n
}

// splice sends part of f with sendfile, and leaves f's own offset alone.
func (s *socket) splice(f *os.File, offset int64, length int, progress func(int)) error {
	return s.persist(func() (int, error) {
		var failure error
		before := length
		err := s.raw.Write(func(fd uintptr) (done bool) {
			for length > 0 && failure == nil {
				switch n, err := unix.Sendfile(int(fd), int(f.Fd()), &offset, length); {
				case n > 0:
					length -= n
					progress(n)
				case errors.Is(err, unix.EAGAIN):
					return false
				case !errors.Is(err, unix.EINTR):
					failure = cmp.Or(os.NewSyscallError("sendfile", err), io.ErrUnexpectedEOF)
				}
			}
			return true
		})
		return before - length, cmp.Or(err, failure)
	})
}
