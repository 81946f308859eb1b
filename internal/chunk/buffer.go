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

// spare is a stack of unused buffers. A sync.Pool would strand one on each
// core, and drop them all whenever the collector runs twice.
var spare struct {
	sync.Mutex
	stack    []*Buffer
	unused   int  // how many at the bottom have lain there since the last trim
	trimming bool // a timer is set
}

// GetBuffer returns a buffer with arbitrary contents. Only PutBuffer frees it.
func GetBuffer() *Buffer {
	spare.Lock()
	top := len(spare.stack) - 1
	if top < 0 {
		spare.Unlock()
		return allocate()
	}
	defer spare.Unlock()
	b := spare.stack[top]
	spare.stack, spare.unused = slices.Delete(spare.stack, top, top+1), min(spare.unused, top)
	return b
}

// Borrow returns room for size bytes, to be used until giveBack is called. A
// small chunk takes only its own size, so that many can be in flight.
func Borrow(size int) (p []byte, giveBack func()) {
	if size < 256<<10 {
		return make([]byte, size), func() {}
	}
	b := GetBuffer()
	return b[:size], func() { PutBuffer(b) }
}

// PutBuffer recycles b. No slice of it may be used afterwards.
func PutBuffer(b *Buffer) {
	spare.Lock()
	defer spare.Unlock()
	spare.stack = append(spare.stack, b)
	if !spare.trimming {
		spare.trimming = true
		time.AfterFunc(bufferLife, trimBuffers)
	}
}

func trimBuffers() {
	spare.Lock()
	defer spare.Unlock()
	for _, b := range spare.stack[:spare.unused] {
		free(b)
	}
	spare.stack = slices.Delete(spare.stack, 0, spare.unused)
	spare.unused, spare.trimming = len(spare.stack), len(spare.stack) > 0
	if spare.trimming {
		time.AfterFunc(bufferLife, trimBuffers)
	}
}
