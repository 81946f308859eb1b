package coordinator

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
	"sync/atomic"
	"time"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/inventory"
	"spate/iplib"
	"spate/proto/pb"
)

const embeddedSource = "embedded"

// library keeps the scheduler's IP table in step with the catalog's imports.
type library struct {
	*coordinator
	mark atomic.Uint64 // of the imports that the table was made from
}

// imports lists the catalog's imports, weakest first.
func imports(s *catalog.State) []*pb.IPSource {
	return slices.SortedFunc(s.IPSources(), func(a, b *pb.IPSource) int { return cmp.Compare(a.Id, b.Id) })
}

// start builds the table before the first request, from the imports if they
// are all on the disk.
func (l *library) start() error {
	local := func(ref chunk.Ref, p []byte) error { return l.Store.ReadAt(ref.ID, p, 0) }
	if err := l.build(imports(l.Catalog.State()), local); err != nil {
		l.Log.Warn("starting with the embedded IP table alone", "err", err)
		return l.build(nil, local)
	}
	return nil
}

func (l *library) run(ctx context.Context) {
	for ctx.Err() == nil {
		changed := l.Catalog.Changed()
		var retry <-chan time.Time
		if wanted := imports(l.Catalog.State()); libraryMark(wanted) != l.mark.Load() {
			if err := l.build(wanted, l.Content.Reader(ctx)); err != nil && ctx.Err() == nil {
				l.Log.Error("cannot load the IP library", "err", err)
				changed, retry = nil, time.After(5*time.Second)
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-retry:
		}
	}
}

// libraryMark tells one set of imports from another.
func libraryMark(sources []*pb.IPSource) uint64 {
	sum := fnv.New64a()
	for _, s := range sources {
		sum.Write(binary.BigEndian.AppendUint64(nil, s.Id))
	}
	return sum.Sum64()
}

func (l *library) build(sources []*pb.IPSource, read inventory.Reader) error {
	layers := []iplib.Named{{Name: embeddedSource, Source: iplib.Embedded()}}
	for _, s := range sources {
		data, err := inventory.ReadAll(s.Chunks, read)
		if err != nil {
			return fmt.Errorf("read the import %q: %w", s.Name, err)
		}
		source, err := iplib.Decode(data)
		if err != nil {
			return fmt.Errorf("read the import %q: %w", s.Name, err)
		}
		layers = append(layers, iplib.Named{Name: s.Name, Source: source})
	}
	l.scheduler.SetTable(iplib.Build(layers...))
	l.mark.Store(libraryMark(sources))
	return nil
}
