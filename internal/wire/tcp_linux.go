package wire

import "golang.org/x/sys/unix"

// tuneSocket asks for BBR, which keeps a long or lossy link full, and bounds
// how long sent data may go unacknowledged, which keepalive does not cover.
func tuneSocket(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "bbr")
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
}
