package chunk

import (
	"slices"
	"sync"
	"time"
)

// Buffer has room for any chunk.
type Buffer = [MaxSize]byte

// bufferLife is about how long an unused buffer is kept.
const bufferLife = 20 * time.Second

// Only the part of a buffer that has been written takes memory, so those for
// short contents, such as compressed chunks, are kept apart.
var whole, half spares

// GetBuffer returns a buffer with arbitrary contents. Only PutBuffer frees it.
func GetBuffer() *Buffer { return whole.get() }

// PutBuffer recycles b. No slice of it may be used afterwards.
func PutBuffer(b *Buffer) { whole.put(b) }

// Borrow returns room for size bytes, to be used until giveBack is called. A
// small chunk takes only its own size, so that many can be in flight.
func Borrow(size int) (p []byte, giveBack func()) {
	from := &whole
	switch {
	case size < 256<<10:
		return make([]byte, size), func() {}
	case size <= MaxSize/2:
		from = &half
	}
	b := from.get()
	return b[:size], func() { from.put(b) }
}

// spares is a stack of unused buffers. A sync.Pool would strand one on each
// core, and drop them all whenever the collector runs twice.
type spares struct {
	mu       sync.Mutex
	stack    []*Buffer
	unused   int  // how many at the bottom have lain there since the last trim
	trimming bool // a timer is set
}

func (s *spares) get() *Buffer {
	s.mu.Lock()
	defer s.mu.Unlock()
	top := len(s.stack) - 1
	if top < 0 {
		return allocate()
	}
	b := s.stack[top]
	s.stack, s.unused = slices.Delete(s.stack, top, top+1), min(s.unused, top)
	return b
}

func (s *spares) put(b *Buffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stack = append(s.stack, b)
	if !s.trimming {
		s.trimming = true
		time.AfterFunc(bufferLife, s.trim)
	}
}

func (s *spares) trim() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.stack[:s.unused] {
		free(b)
	}
	s.stack = slices.Delete(s.stack, 0, s.unused)
	s.unused, s.trimming = len(s.stack), len(s.stack) > 0
	if s.trimming {
		time.AfterFunc(bufferLife, s.trim)
	}
}
