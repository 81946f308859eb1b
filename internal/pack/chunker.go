package pack

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
)

// chunksAtOnce is how many chunks are being filled or stored: enough to keep a
// link busy while earlier ones wait for their acknowledgement.
const chunksAtOnce = 5

// chunker fills chunks with new bytes, and has each stored in a goroutine.
type chunker struct {
	group *errgroup.Group
	sink  Sink
	index *Index        // numbers the chunks, and learns their blocks
	slots chan struct{} // has a value for each chunk that may yet be begun

	open    *filling
	closed  []*chunk.Ref // each set by the goroutine that stores it
	written int64

	underway chan struct{} // closed when the first chunk is
	release  func()
}

// filling is a chunk that has room left.
type filling struct {
	buf   *chunk.Buffer
	size  uint32
	parts []block.Part
}

func newChunker(g *errgroup.Group, sink Sink) *chunker {
	c := &chunker{group: g, sink: sink, slots: make(chan struct{}, chunksAtOnce), underway: make(chan struct{})}
	for range chunksAtOnce {
		c.slots <- struct{}{}
	}
	c.release = sync.OnceFunc(func() { close(c.underway) })
	return c
}

// write appends as much as fits of data, which starts from bytes into b.
func (c *chunker) write(ctx context.Context, b block.Block, from uint32, data []byte) (manifest.Extent, error) {
	if c.open == nil {
		if err := c.begin(ctx); err != nil {
			return manifest.Extent{}, err
		}
	}
	f := c.open
	e := manifest.Extent{Chunk: uint32(len(c.index.chunks)), Offset: f.size, Length: uint32(copy(f.buf[f.size:], data))}
	f.parts = append(f.parts, block.Part{Block: b, From: from, Length: e.Length, Offset: e.Offset})
	f.size += e.Length
	c.written += int64(e.Length)
	if f.size == chunk.MaxSize || len(f.parts) == block.MaxParts {
		c.flush(ctx)
	}
	return e, nil
}

func (c *chunker) begin(ctx context.Context) error {
	if len(c.closed) == 1 {
		if _, _, err := receive(ctx, c.underway); err != nil {
			return err
		}
	}
	if _, _, err := receive(ctx, c.slots); err != nil {
		return err
	}
	c.open = &filling{buf: chunk.GetBuffer()}
	return nil
}

// flush closes the open chunk, if there is one.
func (c *chunker) flush(ctx context.Context) {
	f, ref := c.open, new(chunk.Ref)
	if f == nil {
		return
	}
	c.open, c.closed = nil, append(c.closed, ref)
	c.index.addOwn(f.parts)
	c.group.Go(func() error {
		defer c.release()
		defer func() { chunk.PutBuffer(f.buf); c.slots <- struct{}{} }()
		data := f.buf[:f.size]
		*ref = chunk.Sum(data)
		return c.sink.Store(ctx, Chunk{Ref: *ref, Data: data, Blocks: block.Encode(f.parts), Underway: c.release})
	})
}

// discard drops the open chunk, if there is one.
func (c *chunker) discard() {
	if c.open != nil {
		chunk.PutBuffer(c.open.buf)
	}
}

// refs returns the chunks by their numbers in the index, once all are stored.
func (c *chunker) refs() []chunk.Ref {
	offered := c.index.chunks[:len(c.index.chunks)-len(c.closed)]
	refs := make([]chunk.Ref, 0, len(c.index.chunks))
	for i := range offered {
		refs = append(refs, offered[i].ref)
	}
	for _, ref := range c.closed {
		refs = append(refs, *ref)
	}
	return refs
}
