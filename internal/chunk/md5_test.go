package chunk

import (
	"crypto/md5"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMD5MatchesItsDefinitionHoweverTheBytesCome(t *testing.T) {
	noise := make([]byte, 2*SumStep+3*partSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	nearParts := func(t *rapid.T, label string, most int) int {
		return min(max(rapid.IntRange(0, most/partSize).Draw(t, label)*partSize+rapid.IntRange(-1, 1).Draw(t, "and"), 0), most)
	}
	rapid.Check(t, func(t *rapid.T) {
		data := noise[:len(noise)-nearParts(t, "parts left out", len(noise))]
		want := md5.Sum(data)
		if len(data) > partSize {
			var sums []byte
			for part := range slices.Chunk(data, partSize) {
				sum := md5.Sum(part)
				sums = append(sums, sum[:]...)
			}
			want = md5.Sum(sums)
		}
		var w MD5Writer
		cut := nearParts(t, "parts in the first write", len(data))
		w.Add(data[:cut])
		w.Add(data[cut:])
		if got := w.Sum(); got != want {
			t.Fatalf("the MD5 of %d bytes is %x, want %x", len(data), got, want)
		}
	})
}
