package wire

import (
	"net"
	"time"
)

// deadAfter is how long a peer may acknowledge nothing before the kernel gives
// up on the connection.
const deadAfter = 30 * time.Second

// tune sets up a cluster connection. It works without these options, so
// failures are ignored.
func tune(c net.Conn) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: deadAfter / 2, Interval: deadAfter / 6, Count: 3})
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(tuneSocket)
	}
}
