package serve

import (
	"context"
	"os"
	"time"

	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/store"
)

// lookAhead is how far beyond a download's position its chunks are prefetched.
const lookAhead = 2 * chunk.MaxSize

// cursor finds the extent at an offset, quickly if it is near the last one.
type cursor struct {
	extents []manifest.Extent
	index   int
	start   int64 // of extents[index], in the file
}

// at returns the rest of the extent that holds offset, cut to at most limit.
func (c *cursor) at(offset, limit int64) manifest.Extent {
	for offset < c.start {
		c.index--
		c.start -= int64(c.extents[c.index].Length)
	}
	for offset >= c.start+int64(c.extents[c.index].Length) {
		c.start += int64(c.extents[c.index].Length)
		c.index++
	}
	e, skip := c.extents[c.index], uint32(offset-c.start)
	return manifest.Extent{Chunk: e.Chunk, Offset: e.Offset + skip, Length: uint32(min(int64(e.Length-skip), limit))}
}

// body is a file's bytes, for one goroutine.
type body struct {
	cursor
	server *Server
	ctx    context.Context
	chunks []chunk.Ref
	size   int64
}

func newBody(x *exchange, m *manifest.Manifest, f *manifest.File) body {
	return body{cursor: cursor{extents: f.Extents}, server: x.Server, ctx: x.ctx, chunks: m.Chunks, size: f.Size}
}

func (b *body) open(index uint32) (*store.Handle, error) {
	began := time.Now()
	h, err := b.server.cfg.Content.Open(b.ctx, b.chunks[index])
	b.server.meter.diskWait.Add(int64(time.Since(began)))
	return h, err
}

// ReadAt fills p, which must end within the file. It keeps no chunk open.
func (b *body) ReadAt(p []byte, from int64) (filled int, err error) {
	r := b.run(from, int64(len(p)))
	defer r.close()
	for r.more() {
		file, offset, n, err := r.next()
		if err == nil {
			_, err = file.ReadAt(p[filled:filled+n], offset)
		}
		if err != nil {
			return filled, err
		}
		filled += n
	}
	return filled, nil
}

// run walks through part of a body, one extent at a time.
type run struct {
	*body
	offset, end int64
	// held is the last two chunks used, the latest first. An updated file goes
	// back and forth between an old chunk and a new one.
	held [2]heldChunk

	ahead      cursor
	prefetched int64 // the offset up to which Content has been told
}

type heldChunk struct {
	index  uint32
	handle *store.Handle
}

func (h heldChunk) is(index uint32) bool { return h.handle != nil && h.index == index }

func (h heldChunk) release() {
	if h.handle != nil {
		h.handle.Release()
	}
}

func (b *body) run(from, length int64) run {
	return run{body: b, offset: from, end: from + length, ahead: b.cursor, prefetched: from}
}

func (r *run) more() bool { return r.offset < r.end }

// next returns where the next bytes are. The file stays open until the next call.
func (r *run) next() (f *os.File, offset int64, length int, err error) {
	e := r.at(r.offset, r.end-r.offset)
	if r.offset += int64(e.Length); r.more() {
		r.prefetch()
	}
	if !r.held[0].is(e.Chunk) {
		r.held[0], r.held[1] = r.held[1], r.held[0]
	}
	if !r.held[0].is(e.Chunk) {
		h, err := r.open(e.Chunk)
		if err != nil {
			return nil, 0, 0, err
		}
		r.held[0].release()
		r.held[0] = heldChunk{e.Chunk, h}
	}
	return r.held[0].handle.File, int64(e.Offset), int(e.Length), nil
}

// prefetch starts at the run's first chunk, so that they are wanted in order.
func (r *run) prefetch() {
	for r.prefetched < min(r.offset+lookAhead, r.end) {
		e := r.ahead.at(r.prefetched, r.end-r.prefetched)
		r.prefetched += int64(e.Length)
		if !r.held[0].is(e.Chunk) && !r.held[1].is(e.Chunk) {
			r.server.cfg.Content.Prefetch(r.chunks[e.Chunk])
		}
	}
}

func (r *run) close() {
	r.held[0].release()
	r.held[1].release()
}
