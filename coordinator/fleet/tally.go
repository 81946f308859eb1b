package fleet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync"

	"spate/internal/atomicfile"
	"spate/iplib"
	"spate/proto/pb"
)

const tallyFormat = 1

// Tally counts downloads as this coordinator hears of them.
type Tally struct {
	path string

	mu    sync.Mutex
	saved savedTally
	dirty bool
}

// savedTally is the file, in JSON.
type savedTally struct {
	Format   int                   `json:"format"`
	All      breakdown             `json:"all"`
	Releases map[string]*breakdown `json:"releases"`
}

type breakdown struct {
	Carriers counts `json:"carriers"`
	Nodes    counts `json:"nodes"`
}

type counts map[string]count

type count struct {
	Downloads int64 `json:"downloads"`
	Bytes     int64 `json:"bytes"`
}

func (c *counts) add(key string, more count) {
	if *c == nil {
		*c = counts{}
	}
	was := (*c)[key]
	(*c)[key] = count{was.Downloads + more.Downloads, was.Bytes + more.Bytes}
}

// list puts the most bytes first.
func (c counts) list() (list []*pb.Downloads) {
	for key, n := range c {
		list = append(list, &pb.Downloads{Key: key, Downloads: n.Downloads, Bytes: n.Bytes})
	}
	slices.SortFunc(list, func(a, b *pb.Downloads) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Key, b.Key)) })
	return list
}

// OpenTally reads the counts saved at path. Damaged ones start again from zero.
func OpenTally(path string, log *slog.Logger) (*Tally, error) {
	t := &Tally{path: path}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil {
		if err := json.Unmarshal(data, &t.saved); err != nil {
			log.Warn("download counts are damaged; starting from zero", "path", path, "err", err)
			t.saved = savedTally{}
		}
	}
	if t.saved.Format > tallyFormat {
		return nil, fmt.Errorf("%s was written by a newer version of Spate", path)
	}
	t.saved.Format = tallyFormat
	if t.saved.Releases == nil {
		t.saved.Releases = map[string]*breakdown{}
	}
	return t, nil
}

// Save writes the counts if they have changed, without the releases that keep
// refuses.
func (t *Tally) Save(keep func(release string) bool) error {
	t.mu.Lock()
	if !t.dirty {
		t.mu.Unlock()
		return nil
	}
	for release := range t.saved.Releases {
		if !keep(release) {
			delete(t.saved.Releases, release)
		}
	}
	data, err := json.Marshal(&t.saved)
	t.dirty = false
	t.mu.Unlock()
	if err == nil {
		err = atomicfile.Write(t.path, data)
	}
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.dirty = true
	}
	return err
}

func (t *Tally) add(node string, news []*pb.DownloadCount, table *iplib.Table) {
	if len(news) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dirty = true
	for _, n := range news {
		carrier := "unknown"
		if client, ok := netip.AddrFromSlice(n.Client); ok && table != nil {
			carrier = cmp.Or(string(table.Lookup(client).Carrier), carrier)
		}
		release := t.saved.Releases[n.Release]
		if release == nil {
			release = new(breakdown)
			t.saved.Releases[n.Release] = release
		}
		for _, b := range []*breakdown{release, &t.saved.All} {
			b.Carriers.add(carrier, count{n.Downloads, n.Bytes})
			b.Nodes.add(node, count{n.Downloads, n.Bytes})
		}
	}
}

// Of returns the counts of one release, or with "" of all.
func (t *Tally) Of(release string) (byCarrier, byNode []*pb.Downloads) {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := &t.saved.All
	if release != "" {
		b = cmp.Or(t.saved.Releases[release], new(breakdown))
	}
	return b.Carriers.list(), b.Nodes.list()
}

// ByRelease returns the total of each release.
func (t *Tally) ByRelease() []*pb.Downloads {
	t.mu.Lock()
	defer t.mu.Unlock()
	var totals counts
	for release, b := range t.saved.Releases {
		for _, n := range b.Nodes {
			totals.add(release, n)
		}
	}
	return totals.list()
}
