package pack

import (
	"context"
	"crypto/sha256"

	"golang.org/x/sync/errgroup"

	"spate/internal/block"
	"spate/internal/chunk"
	"spate/internal/manifest"
)

// Chunk is a run of new bytes.
type Chunk struct {
	Ref    chunk.Ref
	Data   []byte // the sink's to overwrite, until Store returns
	Blocks []byte // block.Encode

	// Underway tells the packer that the chunk no longer needs the CPU. Packing
	// pauses after the first chunk until then, or until Store returns, because
	// nothing can spread before that chunk has arrived.
	Underway func()
}

// Sink is the cluster, as the packer sees it.
type Sink interface {
	// Index returns the blocks that may be reused. Reading has begun when it is
	// called. The packer takes the index over.
	Index(ctx context.Context) (*Index, error)
	// Store is called for a few chunks at once.
	Store(ctx context.Context, c Chunk) error
	// Progress is told how many bytes of the source have been dealt with, and
	// how many of them needed no room in a new chunk.
	Progress(read, reused int64)
}

// Pack reads src, gives the bytes that sink lacks to it as chunks, and returns
// the manifest once it has stored them all.
func Pack(ctx context.Context, src Source, sink Sink) (*manifest.Manifest, error) {
	// Each stage writes its own fields of files.
	files := make([]manifest.File, len(src.files))
	// Channels have room for every batch, so that sends never block.
	read, hashed, free := make(chan *batch, batches), make(chan *batch, batches), newFreeList[batch](batches)
	g, ctx := errgroup.WithContext(ctx)
	r := &reader{source: src, files: files, free: free, out: read}
	p := &packer{sink: sink, files: files, out: newChunker(g, sink)}
	g.Go(func() error { return r.run(ctx, g) })
	g.Go(func() error { return hashLargeFiles(ctx, files, read, hashed) })
	g.Go(func() error { return p.run(ctx, src, hashed, free) })
	if err := g.Wait(); err != nil {
		p.out.discard()
		return nil, err
	}
	return p.manifest(src), nil
}

// run closes r.out only on success, so that no later stage takes a failure for
// the end of the source.
func (r *reader) run(ctx context.Context, g *errgroup.Group) (err error) {
	if r.source.stream != nil {
		err = r.readStream(ctx)
	} else {
		err = r.readFiles(ctx, g)
	}
	if err == nil {
		close(r.out)
	}
	return err
}

// hashLargeFiles sums the files that span batches, which must be done in order.
func hashLargeFiles(ctx context.Context, files []manifest.File, in <-chan *batch, out chan<- *batch) error {
	h := sha256.New()
	err := eachBatch(ctx, in, func(b *batch) error {
		if _, _, err := receive(ctx, b.filled); err != nil {
			return err
		}
		for _, s := range b.segments {
			if s.whole() {
				continue
			}
			h.Write(b.buf[s.start:s.end])
			if s.last {
				h.Sum(files[s.file].SHA256[:0])
				h.Reset()
			}
		}
		out <- b
		return nil
	})
	if err == nil {
		close(out)
	}
	return err
}

func eachBatch(ctx context.Context, in <-chan *batch, do func(*batch) error) error {
	for {
		b, ok, err := receive(ctx, in)
		if !ok || err != nil {
			return err
		}
		if err := do(b); err != nil {
			return err
		}
	}
}

// packer cuts files into blocks, and finds or makes a place for each.
type packer struct {
	sink  Sink
	files []manifest.File // their extents index the chunks of index
	out   *chunker

	index   *Index
	match   match
	tail    []byte            // of the previous batch: too short to cut
	extents []manifest.Extent // of the current file
	repeat  repeat
	read    int64
}

func (p *packer) run(ctx context.Context, src Source, in <-chan *batch, free freeList[batch]) (err error) {
	if p.index, err = p.sink.Index(ctx); err != nil {
		return err
	}
	p.match.index, p.out.index = p.index, p.index
	err = eachBatch(ctx, in, func(b *batch) error {
		for _, s := range b.segments {
			if err := p.segment(ctx, b, s); err != nil {
				return err
			}
		}
		free.give(b)
		p.sink.Progress(p.read, p.read-p.out.written)
		return nil
	})
	if err != nil {
		return err
	}
	p.out.flush(ctx)
	if src.stream != nil {
		return nil
	}
	return src.checkUnchanged()
}

func (p *packer) segment(ctx context.Context, b *batch, s segment) error {
	data := b.buf[s.start-len(p.tail) : s.end]
	copy(data, p.tail)
	for len(data) > block.MaxSize || s.last && len(data) > 0 {
		next, ok := p.match.predict()
		if !ok || !next.Starts(data) {
			next = block.Cut(data)
		}
		if err := p.place(ctx, next, data[:next.Size]); err != nil {
			return err
		}
		data = data[next.Size:]
		p.read += int64(next.Size)
		p.files[s.file].Size += int64(next.Size)
	}
	p.tail = append(p.tail[:0], data...)
	if s.last {
		p.endMatch()
		p.files[s.file].Extents, p.extents, p.repeat = p.extents, nil, repeat{}
	}
	return nil
}

// manifest names the files, and gives each symlink the content of its target.
func (p *packer) manifest(src Source) *manifest.Manifest {
	chunks := p.out.refs()
	var b manifest.Builder
	for i, scanned := range src.files {
		if scanned.target != "" {
			i, _ = find(src.files, scanned.target)
			p.read += scanned.size
		}
		f := p.files[i]
		f.Path, f.Executable = scanned.path, scanned.executable
		b.Add(f, chunks)
	}
	p.sink.Progress(p.read, p.read-p.out.written)
	return b.Manifest()
}
