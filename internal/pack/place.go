package pack

import (
	"context"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
)

// A block that repeats for longRepeat bytes, as zeros do, is stored again
// unless a chunk has shortStreak bytes of it in a row: pointing at a few copies
// over and over would take too many extents. However the new copies fall into
// chunks, they leave a long enough streak for the next put.
const (
	longRepeat  = chunk.MaxSize
	shortStreak = chunk.MaxSize / 4
)

// repeat is the latest copies of one block that were reused in a row.
type repeat struct {
	hash  block.Hash
	bytes uint32
}

// place adds the block b, whose bytes are data, to the current file.
func (p *packer) place(ctx context.Context, b block.Block, data []byte) error {
	written := p.out.written
	for at := uint32(0); at < b.Size; {
		n := p.match.extend(b, at)
		if n == 0 {
			p.endMatch()
			n = p.match.start(b, at)
		}
		if n == 0 {
			n = p.index.nextKnown(b, at) - at
			if err := p.write(ctx, b, at, data[at:at+n]); err != nil {
				return err
			}
		}
		at += n
	}
	if p.repeat.hash != b.Hash || p.out.written != written {
		p.repeat = repeat{hash: b.Hash}
	}
	if p.out.written == written {
		p.repeat.bytes += b.Size
	}
	return p.storeRepeat(ctx, b, data)
}

// storeRepeat replaces a long repeat of b with new bytes, if it is worth it.
func (p *packer) storeRepeat(ctx context.Context, b block.Block, data []byte) error {
	size := p.repeat.bytes
	if size < longRepeat {
		return nil
	}
	p.repeat.bytes = 0
	if p.index.streaks[b.Hash].bytes >= shortStreak {
		return nil
	}
	p.endMatch()
	p.dropLast(size)
	for range size / b.Size {
		if err := p.write(ctx, b, 0, data); err != nil {
			return err
		}
	}
	return nil
}

// write puts data, which starts from bytes into b, in new chunks.
func (p *packer) write(ctx context.Context, b block.Block, from uint32, data []byte) error {
	for len(data) > 0 {
		e, err := p.out.write(ctx, b, from, data)
		if err != nil {
			return err
		}
		p.add(e)
		from, data = from+e.Length, data[e.Length:]
	}
	return nil
}

func (p *packer) endMatch() {
	if e, ok := p.match.take(); ok {
		p.add(e)
	}
}

func (p *packer) add(e manifest.Extent) {
	p.extents = manifest.AppendExtent(p.extents, e)
}

// dropLast takes size bytes off the end of the current file.
func (p *packer) dropLast(size uint32) {
	for size > 0 {
		last := &p.extents[len(p.extents)-1]
		n := min(size, last.Length)
		size -= n
		if last.Length -= n; last.Length == 0 {
			p.extents = p.extents[:len(p.extents)-1]
		}
	}
}
