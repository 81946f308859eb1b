package transfer

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/pki/pkitest"
	"spate/internal/store"
	"spate/internal/wire"
	"spate/proto/pb"
)

var quiet = slog.New(slog.DiscardHandler)

// network is members on real sockets, who share one catalog.
type network struct {
	*testing.T
	ca      *pki.CA
	catalog *catalog.Replica
}

type member struct {
	*Exchange
	address string
}

func newNetwork(t *testing.T) network {
	n := network{T: t, ca: pkitest.NewCA(t)}
	var err error
	n.catalog, err = catalog.OpenReplica(filepath.Join(t.TempDir(), "catalog.db"), quiet)
	n.must(err)
	t.Cleanup(func() { _ = n.catalog.Close() })
	return n
}

func (n network) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n network) record(r *pb.Record) {
	n.catalog.Apply(&pb.Change{Seq: uint64(n.catalog.State().Seq()) + 1, Put: []*pb.Record{r}}, 0)
}

func (n network) listen(id *pki.Identity, serve func(net.Listener)) (address string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	n.must(err)
	mux := wire.Listen(l, id, quiet)
	var serving sync.WaitGroup
	serving.Go(func() { serve(mux.Listener(wire.Chunks)) })
	n.Cleanup(func() { _ = mux.Close(); serving.Wait() })
	return l.Addr().String()
}

// add makes a node, or with no IDC a coordinator.
func (n network) add(idc cluster.IDC) member {
	role := cluster.Node
	if idc == "" {
		role = cluster.Coordinator
	}
	id := pkitest.NewMember(n, n.ca, role)
	n.record(catalog.Wrap(&pb.Member{Id: string(id.ID()), Role: string(role), Profile: &pb.Profile{Idc: string(idc)}}))
	chunks, err := store.Open(n.TempDir(), 0, quiet)
	n.must(err)
	n.Cleanup(func() { _ = chunks.Close() })
	e := New(id, role, idc, n.catalog, chunks, quiet)
	return member{e, n.listen(id, func(l net.Listener) { _ = e.Serve(n.Context(), l) })}
}

// script makes a source that announces size bytes, and then sends what body yields.
func (n network) script(size int, body io.Reader) (address string) {
	return n.listen(pkitest.NewMember(n, n.ca, cluster.Coordinator), func(l net.Listener) {
		_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(size))
			_, _ = io.Copy(w, body)
		}))
	})
}

func (n network) fetch(to member, from string, data []byte) (moved int64, err error) {
	r := Request{Ref: chunk.Sum(data), Address: from, Planned: true, Moved: new(atomic.Int64)}
	if err = to.Fetch(n.Context(), r); err == nil {
		stored := make([]byte, len(data))
		if err = to.store.ReadAt(r.Ref.ID, stored, 0); !bytes.Equal(stored, data) {
			n.Error("the stored chunk differs")
		}
	}
	if held := to.store.Has(r.Ref.ID); held != (err == nil) {
		n.Errorf("held is %t after the error %v", held, err)
	}
	return r.Moved.Load(), err
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestOnlyLinksThatCostAreCompressed(t *testing.T) {
	n := newNetwork(t)
	centre, entry, neighbour := n.add(""), n.add("a"), n.add("a")
	text := bytes.Repeat([]byte("the same line again\n"), 50_000)
	n.must(centre.store.Put(chunk.Sum(text), text, store.Extras{}))

	paid, err := n.fetch(entry, centre.address, text)
	n.must(err)
	free, err := n.fetch(neighbour, entry.address, text)
	n.must(err)
	if paid > int64(len(text))/10 || free != int64(len(text)) {
		t.Errorf("of %d bytes, %d came from the centre and %d from the neighbour", len(text), paid, free)
	}
}

func TestOtherIDCsNeedARouteInTheirDirection(t *testing.T) {
	n := newNetwork(t)
	source, other := n.add("a"), n.add("b")
	data := noise(1000)
	n.must(source.store.Put(chunk.Sum(data), data, store.Extras{}))

	n.record(catalog.Wrap(&pb.Route{From: "b", To: "a"}))
	if moved, err := n.fetch(other, source.address, data); moved > 0 || err == nil || !strings.Contains(err.Error(), "no route") {
		t.Fatalf("without a route, %d bytes moved: %v", moved, err)
	}
	n.record(catalog.Wrap(&pb.Route{From: "a", To: "b"}))
	_, err := n.fetch(other, source.address, data)
	n.must(err)
}

func TestRelayedChunkIsCheckedByEveryReceiver(t *testing.T) {
	data := noise(4 * step)
	last := len(data) - 1
	for name, end := range map[string][]byte{"good": data[last:], "flipped": {^data[last]}, "cut": nil} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			entry, neighbour := n.add("a"), n.add("a")
			// The last byte comes only once the neighbour has begun to receive.
			rest := readerFunc(func(p []byte) (int, error) {
				for entry.Sent()[Local] == 0 && wire.Sleep(t.Context(), passOnAfter/10) == nil {
				}
				return copy(p, end), io.EOF
			})
			source := n.script(len(data), io.MultiReader(bytes.NewReader(data[:last]), rest))
			var errs [2]error
			var fetches sync.WaitGroup
			fetches.Go(func() { _, errs[0] = n.fetch(entry, source, data) })
			fetches.Go(func() { _, errs[1] = n.fetch(neighbour, entry.address, data) })
			fetches.Wait()
			for _, err := range errs {
				if (err == nil) != (name == "good") || errors.Is(err, chunk.ErrCorrupt) != (name == "flipped") || errors.Is(err, ErrLocal) {
					t.Errorf("the fetch gave %v", err)
				}
			}
		})
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
