// Package block cuts files into content-defined blocks, the unit of reuse, and
// lists the blocks that a chunk holds.
package block

import (
	"sync"

	chunkers "github.com/PlakarKorp/go-cdc-chunkers"
	"github.com/PlakarKorp/go-cdc-chunkers/chunkers/fastcdc"
	"github.com/zeebo/xxh3"
)

// MaxSize is the size of the largest block.
const MaxSize = 128 << 10

// Without normalisation, as here, FastCDC skips MinSize bytes and then looks at
// NormalSize on average: blocks of 32 KiB, half of which it never reads.
// Changing how blocks are cut loses the reuse of every stored chunk.
var sizes = chunkers.ChunkerOpts{MinSize: 16 << 10, NormalSize: 16 << 10, MaxSize: MaxSize}

// Hash identifies a block. It need not resist forgery, because a coordinator
// checks each file's SHA-256 against the stored bytes.
type Hash = xxh3.Uint128

// Sum identifies the block data.
func Sum(data []byte) Hash { return xxh3.Hash128(data) }

// Block describes a run of a file's bytes.
type Block struct {
	Hash Hash
	Size uint32
	Last bool // it ended its file, so its content may not have called for a cut
}

var cutter = sync.OnceValue(func() *fastcdc.FastCDC {
	c := new(fastcdc.FastCDC)
	_ = c.Setup(&sizes) // It fails only for a key.
	return c
})

// Cut returns the first block of data, which must hold the rest of its file or
// more than MaxSize bytes.
func Cut(data []byte) Block {
	// FastCDC stops before the byte that decided the cut. With that byte, a
	// block's own content fixes its end, which Starts relies on.
	size := min(cutter().Algorithm(&sizes, data, len(data))+1, len(data), MaxSize)
	return Block{Hash: Sum(data[:size]), Size: uint32(size), Last: size == len(data)}
}

// Starts reports whether Cut(data) would find the bytes of b, at a fraction of
// the cost.
func (b Block) Starts(data []byte) bool {
	if size := int(b.Size); size > len(data) || b.Last && size != len(data) {
		return false
	}
	return Sum(data[:b.Size]) == b.Hash
}
