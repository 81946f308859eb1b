package serve

import (
	"errors"
	"net"
	"os"
	"syscall"
	"time"
)

// stallChecks is how many times a blocked write is retried before it fails. The
// kernel wakes a writer only when a third of its buffer is free, which can take
// a slow client very long, but a retry succeeds as soon as anything has left.
const stallChecks = 4

// socket is a connection whose writes fail only when the peer takes nothing for
// the whole of the stall time.
type socket struct {
	net.Conn
	raw     syscall.RawConn // nil unless it is TCP
	stall   time.Duration
	peeked  []byte
	closing bool // writes get no more time
}

func newSocket(c net.Conn, stall time.Duration) *socket {
	s := &socket{Conn: c, stall: stall}
	if tcp, ok := c.(*net.TCPConn); ok {
		s.raw, _ = tcp.SyscallConn() // fails only for a nil connection
	}
	s.extend()
	return s
}

// extend is called only when the deadline has passed, not for each write.
func (s *socket) extend() { _ = s.SetWriteDeadline(time.Now().Add(s.stall / stallChecks)) }

// peek waits for the first byte, and leaves it to be read.
func (s *socket) peek() (byte, error) {
	first := make([]byte, 1)
	n, err := s.Conn.Read(first)
	s.peeked = first[:n]
	return first[0], err
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.peeked) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.peeked)
	s.peeked = s.peeked[n:]
	return n, nil
}

func (s *socket) Write(p []byte) (written int, err error) {
	err = s.persist(func() (int, error) {
		n, err := s.Conn.Write(p[written:])
		written += n
		return n, err
	})
	return written, err
}

// persist repeats a write that ran out of time, until it has stalled.
func (s *socket) persist(write func() (int, error)) error {
	for idle := 0; ; idle++ {
		n, err := write()
		if n > 0 {
			idle = 0
		}
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || idle == stallChecks || s.closing {
			return err
		}
		s.extend()
	}
}

// clientGone tells a failure to write from a failure to read the disk.
func clientGone(err error) bool {
	_, writing := errors.AsType[*net.OpError](err)
	return writing || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.ETIMEDOUT)
}
