package chunk

import "sync"

// Buffer has room for any chunk.
type Buffer = [MaxSize]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// GetBuffer returns a buffer with arbitrary contents.
func GetBuffer() *Buffer { return buffers.Get().(*Buffer) }

// PutBuffer recycles b. No slice of it may be used afterwards.
func PutBuffer(b *Buffer) { buffers.Put(b) }
