package serve

import (
	"os"
	"sync"
)

const (
	bufferSize = 32 << 10
	// smallBody is the most that leaves in one write with its header.
	smallBody = bufferSize - 1<<10
	// recordSize is the most that TLS sends in one record.
	recordSize = 16 << 10
	// crowd is the number of open downloads above which those that are copied
	// spare memory at some cost in system calls.
	crowd = 256
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// output carries one response to its connection. A large file on plain TCP is
// spliced and holds no buffer; anything else is copied in behind the header.
type output struct {
	conn     *conn
	buffer   *[bufferSize]byte
	pending  []byte // not yet written
	splicing bool   // from then on, only sendFile and end may be called
	err      error  // the first failure; nothing is sent after it
}

func (o *output) begin(c *conn) {
	o.conn, o.buffer = c, buffers.Get().(*[bufferSize]byte)
	o.pending = o.buffer[:0]
}

func (o *output) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && o.err == nil; {
		n := copy(o.room(len(rest)), rest)
		o.filled(n)
		rest = rest[n:]
	}
	if o.err != nil {
		return 0, o.err
	}
	return len(p), nil
}

func (o *output) preferSplice() {
	if socket := o.conn.socket; !o.splicing && socket.canSplice() && !o.conn.secure() {
		o.splicing = true
		socket.cork(true)
		o.release()
	}
}

func (o *output) sendFile(f *os.File, offset int64, length int, progress func(int)) error {
	if o.splicing && o.err == nil {
		o.err = o.conn.socket.splice(f, offset, length, progress)
		return o.err
	}
	for length > 0 && o.err == nil {
		n := length
		if o.conn.server.meter.open.Load() > crowd && length > recordSize {
			if n = recordSize; !o.awaitRoom() {
				break
			}
		}
		n, o.err = f.ReadAt(o.room(n), offset)
		o.filled(n)
		progress(n)
		offset, length = offset+int64(n), length-n
	}
	return o.err
}

// awaitRoom waits, with no buffer in hand, until the socket is likely to take a
// record. A write that blocked would hold this buffer and TLS's own for as long
// as the client is slow.
func (o *output) awaitRoom() bool {
	if o.release(); o.err == nil {
		o.err = o.conn.socket.awaitRoom()
	}
	o.begin(o.conn)
	return o.err == nil
}

func (o *output) end() error {
	if o.splicing {
		o.conn.socket.cork(false)
	} else {
		o.release()
	}
	return o.err
}

// room is the free part of the buffer, up to limit.
func (o *output) room(limit int) []byte {
	used := len(o.pending)
	return o.pending[used:min(used+limit, cap(o.pending))]
}

// filled takes in n bytes of the room.
func (o *output) filled(n int) {
	if o.pending = o.pending[:len(o.pending)+n]; len(o.pending) == cap(o.pending) {
		o.flush()
	}
}

func (o *output) flush() {
	if len(o.pending) > 0 && o.err == nil {
		_, o.err = o.conn.stream.Write(o.pending)
	}
	o.pending = o.pending[:0]
}

// release flushes the buffer and gives it up.
func (o *output) release() {
	o.flush()
	buffers.Put(o.buffer)
	o.buffer, o.pending = nil, nil
}
