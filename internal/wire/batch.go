package wire

import (
	"net"
	"sync"
)

const (
	recordSize     = 16 << 10 // the most plaintext in a TLS record
	recordOverhead = 22       // header, content type and tag in TLS 1.3
	batchRecords   = 16
	batchSize      = batchRecords * recordSize
)

type buffer [batchRecords * (recordSize + recordOverhead)]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// batchedSocket lies under crypto/tls, which by itself makes a system call for
// every record. It borrows buffers only while bytes are moving.
type batchedSocket struct {
	net.Conn

	// crypto/tls makes one Read at a time.
	in      *buffer // backs unread
	unread  []byte
	backlog bool // the last read was filled, so more is probably waiting

	// A Read of crypto/tls may write an alert while a batch is open.
	mu       sync.Mutex
	out      *buffer // set while a batch is open
	pending  int
	writeErr error // sticks, because a lost record breaks the stream
}

func (s *batchedSocket) Read(p []byte) (int, error) {
	if s.in == nil {
		if !s.backlog { // This read may wait for long, so it borrows nothing.
			n, err := s.Conn.Read(p)
			s.backlog = n == len(p)
			return n, err
		}
		if err := s.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	if s.unread = s.unread[n:]; len(s.unread) == 0 {
		buffers.Put(s.in)
		s.in, s.unread = nil, nil
	}
	return n, nil
}

func (s *batchedSocket) fill() error {
	buf := buffers.Get().(*buffer)
	n, err := s.Conn.Read(buf[:])
	s.backlog = n == len(buf)
	if n == 0 {
		buffers.Put(buf)
		return err
	}
	s.in, s.unread = buf, buf[:n]
	return nil
}

// Write takes at most one record while a batch is open.
func (s *batchedSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out != nil && len(p) > len(s.out)-s.pending {
		s.flush()
	}
	if s.writeErr != nil {
		return 0, s.writeErr
	}
	if s.out == nil {
		return s.Conn.Write(p)
	}
	s.pending += copy(s.out[s.pending:], p)
	return len(p), nil
}

func (s *batchedSocket) beginBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out = buffers.Get().(*buffer)
}

func (s *batchedSocket) endBatch() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	buffers.Put(s.out)
	s.out = nil
	return s.writeErr
}

func (s *batchedSocket) flush() {
	if s.pending > 0 {
		_, s.writeErr = s.Conn.Write(s.out[:s.pending])
		s.pending = 0
	}
}
