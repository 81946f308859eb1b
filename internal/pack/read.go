package pack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sync/errgroup"

	"spate/internal/block"
	"spate/internal/manifest"
)

const (
	batchSize  = 1 << 20
	batchFiles = 256
	batches    = 8 // in the pipeline at once

	// readFlags keeps open from blocking if a file has turned into a pipe.
	readFlags = os.O_RDONLY | syscall.O_NONBLOCK
)

// batch is the unit of the pipeline: whole small files, and parts of large
// ones. Only its first segment can continue a file.
type batch struct {
	segments []segment
	filled   chan struct{}                   // closed when the data has been read
	buf      [block.MaxSize + batchSize]byte // room for the previous batch's tail, then the data
}

// segment is a run of one file's bytes, buf[start:end] of its batch.
type segment struct {
	file       int
	offset     int64
	start, end int
	last       bool
}

func (s segment) whole() bool { return s.offset == 0 && s.last }

// reader fills batches, and passes them on in order.
type reader struct {
	source Source
	files  []manifest.File // receives the digests of files that fit in a batch
	free   freeList[batch]
	out    chan<- *batch
}

func (r *reader) next(ctx context.Context) (*batch, error) {
	b, err := r.free.take(ctx)
	if err != nil {
		return nil, err
	}
	b.segments, b.filled = b.segments[:0], make(chan struct{})
	return b, nil
}

// readFiles lays the files out in batches by their scanned sizes, so that each
// batch can be read in a goroutine of its own.
func (r *reader) readFiles(ctx context.Context, g *errgroup.Group) error {
	files := r.source.files
	for i, offset := 0, int64(0); i < len(files); {
		b, err := r.next(ctx)
		if err != nil {
			return err
		}
		for at := block.MaxSize; i < len(files) && at < len(b.buf) && len(b.segments) < batchFiles; {
			if files[i].target != "" {
				i++
				continue
			}
			n := min(files[i].size-offset, int64(len(b.buf)-at))
			s := segment{file: i, offset: offset, start: at, end: at + int(n), last: offset+n == files[i].size}
			b.segments, at, offset = append(b.segments, s), s.end, offset+n
			if s.last {
				i, offset = i+1, 0
			}
		}
		g.Go(func() error { return r.fill(b) })
		r.out <- b
	}
	return nil
}

func (r *reader) fill(b *batch) error {
	for _, s := range b.segments {
		if err := r.source.readAt(&r.source.files[s.file], b.buf[s.start:s.end], s.offset); err != nil {
			return err
		}
	}
	r.finish(b)
	return nil
}

func (r *reader) finish(b *batch) {
	for _, s := range b.segments {
		if s.whole() {
			r.files[s.file].SHA256 = sha256.Sum256(b.buf[s.start:s.end])
		}
	}
	close(b.filled)
}

// readAt fills p from f, which must still be as it was scanned.
func (s Source) readAt(f *file, p []byte, offset int64) error {
	in, err := os.OpenFile(s.locate(f.path), readFlags, 0)
	if errors.Is(err, os.ErrNotExist) {
		return s.changed(f.path)
	} else if err != nil {
		return err
	}
	defer in.Close()
	_, readErr := in.ReadAt(p, offset)
	info, err := in.Stat()
	if err != nil {
		return err
	}
	if stampOf(info) != f.stamp || errors.Is(readErr, io.EOF) {
		return s.changed(f.path)
	}
	return readErr
}

// readStream passes on the stream, and fails if it is not of the stated size.
func (r *reader) readStream(ctx context.Context) error {
	in, err := interruptibly(ctx, r.source.stream)
	if err != nil {
		return err
	}
	defer in.Close()
	for offset, last := int64(0), false; !last; {
		b, err := r.next(ctx)
		if err != nil {
			return err
		}
		n, err := interruptibly(ctx, func() (int, error) { return readUpTo(in, b.buf[block.MaxSize:]) })
		if err != nil {
			return fmt.Errorf("read the input: %w", err)
		}
		last = n < batchSize
		b.segments = append(b.segments, segment{offset: offset, start: block.MaxSize, end: block.MaxSize + n, last: last})
		offset += int64(n)
		if err := r.source.checkLength(offset, last); err != nil {
			return err
		}
		r.finish(b)
		r.out <- b
	}
	return nil
}

func (s Source) checkLength(read int64, ended bool) error {
	switch {
	case read > manifest.MaxFileSize:
		return tooLarge("the input")
	case s.size >= 0 && read > s.size:
		return fmt.Errorf("the input is longer than the %d bytes that were announced", s.size)
	case ended && read < s.size:
		return fmt.Errorf("the input ended after %d of %d bytes", read, s.size)
	}
	return nil
}

// readUpTo fills p unless r ends first. io.ReadFull would not tell that end
// from r's own io.ErrUnexpectedEOF, which is how a cut-off HTTP body fails.
func readUpTo(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	if err == io.EOF {
		return n, nil
	}
	return n, err
}
