package chunk

import (
	"crypto/md5"
	"hash"
	"runtime"
	"slices"

	md5simd "github.com/minio/md5-simd"
)

const (
	partSize = 128 << 10
	lanes    = 16
	// laneStep is what md5-simd takes from each lane in one round.
	laneStep = 32 << 10
	// SumStep is the size of write that an MD5Writer is fastest at.
	SumStep = lanes * partSize
)

// MD5 is the checksum that every hop checks. For a chunk of more than 128 KiB
// it is the MD5 of the MD5s of its 128 KiB parts, as in a multipart upload:
// one stream of MD5 cannot use vector instructions, and sixteen can.
type MD5 [md5.Size]byte

// MD5Writer works out a chunk's MD5. The zero value is ready.
type MD5Writer struct {
	sums   []byte    // of the whole parts
	part   hash.Hash // the rest; nil if there is none
	filled int
}

// Add takes the chunk's next bytes.
func (w *MD5Writer) Add(p []byte) {
	for len(p) > 0 {
		if w.part == nil && len(p) >= SumStep {
			w.sums, p = appendSums(w.sums, p[:SumStep]), p[SumStep:]
			continue
		}
		if w.part == nil {
			w.part = md5.New()
		}
		n, _ := w.part.Write(p[:min(len(p), partSize-w.filled)])
		if p, w.filled = p[n:], w.filled+n; w.filled == partSize {
			w.sums, w.part, w.filled = w.part.Sum(w.sums), nil, 0
		}
	}
}

// Sum is the MD5 of the bytes so far.
func (w *MD5Writer) Sum() MD5 {
	sums := w.sums
	if w.part != nil {
		sums = w.part.Sum(slices.Clip(sums))
	}
	if len(sums) == md5.Size {
		return MD5(sums)
	}
	return md5.Sum(sums)
}

// idleLanes has a set of hashers for each core, or nil until one is needed.
// They are kept for good, since md5-simd does not forget a closed hasher.
var idleLanes = func() chan *[lanes]md5simd.Hasher {
	idle := make(chan *[lanes]md5simd.Hasher, min(runtime.GOMAXPROCS(0), 8))
	for range cap(idle) {
		idle <- nil
	}
	return idle
}()

// appendSums appends the MD5s of the parts of p, which has one for each lane.
func appendSums(sums, p []byte) []byte {
	hashers := <-idleLanes
	if hashers == nil {
		hashers = new([lanes]md5simd.Hasher)
		server := md5simd.NewServer()
		for i := range hashers {
			hashers[i] = server.NewHash()
		}
	}
	defer func() { idleLanes <- hashers }()
	for at := 0; at < partSize; at += laneStep {
		for i, h := range hashers {
			h.Write(p[i*partSize+at:][:laneStep])
		}
	}
	for _, h := range hashers {
		sums = h.Sum(sums)
		h.Reset()
	}
	return sums
}
