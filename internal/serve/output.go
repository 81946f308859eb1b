package serve

import (
	"os"
	"sync"
)

const (
	bufferSize = 32 << 10
	// smallBody is the most that leaves in one write with its header.
	smallBody = bufferSize - 1<<10
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// output is a connection's state between begin and end. A large body on plain
// TCP is spliced and holds no buffer; any other is copied in behind the header.
type output struct {
	buffer   *[bufferSize]byte
	pending  []byte // in buffer, not yet written
	body     int    // how much of pending is body
	splicing bool
	progress func(int) // told of body bytes as they leave
}

// begin starts a response, and gathers what net/http writes next: its header.
func (c *conn) begin(length int64, progress func(int)) {
	buffer := buffers.Get().(*[bufferSize]byte)
	c.out = output{buffer: buffer, pending: buffer[:0], progress: progress}
	if length > smallBody && c.canSplice() && !c.secure() {
		c.out.splicing = true
		c.cork(true)
	}
}

// send adds part of a file to the body.
func (c *conn) send(f *os.File, offset int64, length int) error {
	out := &c.out
	if out.splicing {
		if err := c.flush(); err != nil {
			return err
		}
		c.freeBuffer()
		return c.splice(f, offset, length, out.progress)
	}
	for length > 0 {
		used := len(out.pending)
		n, err := f.ReadAt(out.pending[used:min(used+length, cap(out.pending))], offset)
		if err != nil {
			return err
		}
		out.pending, out.body = out.pending[:used+n], out.body+n
		offset, length = offset+int64(n), length-n
		if len(out.pending) == cap(out.pending) {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// end sends what is left, and gives the connection back to net/http.
func (c *conn) end() error {
	err := c.flush()
	if c.out.splicing {
		c.cork(false)
	}
	c.freeBuffer()
	c.out = output{}
	return err
}

func (c *conn) flush() error {
	out := &c.out
	if len(out.pending) == 0 {
		return nil
	}
	_, err := c.stream().Write(out.pending)
	if err == nil {
		out.progress(out.body)
	}
	out.pending, out.body = out.pending[:0], 0
	return err
}

func (c *conn) freeBuffer() {
	if c.out.buffer != nil {
		buffers.Put(c.out.buffer)
		c.out.buffer, c.out.pending = nil, nil
	}
}
