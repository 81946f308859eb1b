//go:build linux

package fault

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// payload is what one put offers. No two payloads share a file.
type payload struct {
	id      uint64
	release string
	files   map[string][]byte // by full path
}

type digest [sha256.Size]byte

// origin says which put offered some bytes, and as what.
type origin struct {
	put           uint64
	release, path string
}

type versionKey struct {
	release string
	number  uint64
}

// ledger checks that whatever is seen, by publishers and downloaders alike,
// fits one pairing of puts with versions.
type ledger struct {
	mu       sync.Mutex
	origins  map[digest]origin
	puts     map[versionKey]uint64
	versions map[uint64]versionKey
}

func newLedger() *ledger {
	return &ledger{origins: map[digest]origin{}, puts: map[versionKey]uint64{}, versions: map[uint64]versionKey{}}
}

// offer comes before the put starts.
func (l *ledger) offer(p payload) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for path, data := range p.files {
		l.origins[sha256.Sum256(data)] = origin{p.id, p.release, path}
	}
}

// pair notes that a put became a version.
func (l *ledger) pair(put uint64, v versionKey) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, seen := l.puts[v]; seen && other != put {
		return fmt.Errorf("version %d of %s has the bytes of both put %d and put %d", v.number, v.release, other, put)
	}
	if other, seen := l.versions[put]; seen && other != v {
		return fmt.Errorf("put %d was committed twice, as versions %d and %d of %s", put, other.number, v.number, v.release)
	}
	l.puts[v], l.versions[put] = put, v
	return nil
}

// served checks a complete download. The number is 0 if its URL had none.
func (l *ledger) served(path string, number uint64, body []byte) error {
	sum := sha256.Sum256(body)
	l.mu.Lock()
	from := l.origins[sum]
	l.mu.Unlock()
	if from.path != path {
		return fmt.Errorf("wrong bytes were served as a complete download of %s", path)
	}
	if number == 0 {
		return nil
	}
	return l.pair(from.put, versionKey{from.release, number})
}

// tally counts events by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int64
}

func (t *tally) add(what string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	t.counts[what] += n
}

func (t *tally) of(what string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[what]
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&b, "%12d  %s\n", t.counts[what], what)
	}
	return b.String()
}
