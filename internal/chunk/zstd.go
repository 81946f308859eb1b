package chunk

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	probes    = 32
	probeSize = 4 << 10
)

// The options below are constant and valid, so the constructors cannot fail.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedDefault, MaxSize) })
	prober  = sync.OnceValue(func() *zstd.Encoder { return newEncoder(zstd.SpeedFastest, probes*probeSize) })
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize), zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func newEncoder(level zstd.EncoderLevel, window int) *zstd.Encoder {
	e, _ := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(level), zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true),
		zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderCRC(false), // the chunk's MD5 covers it
		zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 4)))
	return e
}

// Compress returns raw as zstd, in dst, or nil when that would save under 3%.
// It samples first, so bytes that do not shrink cost next to nothing.
func Compress(dst *Buffer, raw []byte) []byte {
	if len(raw) > 2*probes*probeSize {
		sample := dst[:0]
		for i := range probes {
			sample = append(sample, raw[i*(len(raw)/probes):][:probeSize]...)
		}
		if !shrank(prober().EncodeAll(sample, sample[len(sample):]), sample) {
			return nil
		}
	}
	if packed := encoder().EncodeAll(raw, dst[:0]); shrank(packed, raw) {
		return packed
	}
	return nil
}

func shrank(packed, raw []byte) bool { return len(packed)*100 <= len(raw)*97 }

// Decompress undoes Compress, into dst. The result is still unchecked.
func Decompress(dst *Buffer, packed []byte) ([]byte, error) {
	raw, err := decoder().DecodeAll(packed, dst[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return raw, nil
}

// unpacking bounds the buffers that Unpack holds: its work is bound by CPU.
var unpacking = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

// Unpack decompresses packed and lends the result, still unchecked, to use.
func Unpack(packed []byte, use func(raw []byte) error) error {
	unpacking <- struct{}{}
	defer func() { <-unpacking }()
	buf := GetBuffer()
	defer PutBuffer(buf)
	raw, err := Decompress(buf, packed)
	if err != nil {
		return err
	}
	return use(raw)
}
