package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/store"
)

// passOnAfter bounds how long bytes that trickle in wait to be passed on.
const passOnAfter = 100 * time.Millisecond

// ErrLocal marks a failure that is the receiver's own, such as its disk.
var ErrLocal = errors.New("cannot store the chunk")

var errStalled = errors.New("the source has stopped sending")

// Request is one chunk to fetch.
type Request struct {
	Ref     chunk.Ref
	Address string // the source's cluster port
	// Planned says that the source has been ordered to fetch the chunk if it
	// lacks it, so it should wait for that order instead of refusing.
	Planned bool
	Moved   *atomic.Int64 // counts the bytes received
}

// patience is how long no byte may come. The planner hands its own transfers
// over much sooner than stallLimit; nobody does that for the others.
func (r Request) patience() time.Duration {
	if r.Planned {
		return stallLimit
	}
	return 3 * time.Second
}

// Fetch copies a chunk from another member into the store.
func (e *Exchange) Fetch(ctx context.Context, r Request) error {
	w, err := e.store.Create(r.Ref)
	if err != nil {
		return local(err)
	}
	defer w.Close()
	// A node passes the chunk on from memory, and a coordinator from its disk.
	if e.role == cluster.Node && r.Ref.Size >= step {
		w.Uncached()
	}
	s, end := e.announce(r.Ref.ID)
	defer end()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f := fetch{Request: r, exchange: e, spool: s, writer: w}
	f.watchdog = time.AfterFunc(r.patience(), func() { cancel(errStalled) })
	defer f.watchdog.Stop()
	if err := f.run(ctx); err != nil {
		if errors.Is(err, chunk.ErrCorrupt) {
			f.complain(ctx)
		}
		return fmt.Errorf("fetch chunk %s from %s: %w", r.Ref.ID.Short(), r.Address, err)
	}
	return nil
}

// local blames the receiver for err, unless the bytes were wrong.
func local(err error) error {
	if err == nil || errors.Is(err, chunk.ErrCorrupt) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrLocal, err)
}

type fetch struct {
	Request
	exchange *Exchange
	spool    *spool
	writer   *store.Writer
	watchdog *time.Timer
}

func (f *fetch) run(ctx context.Context) error {
	var extras store.Extras
	if f.exchange.role == cluster.Coordinator {
		blocks, err := f.blocks(ctx)
		if err != nil {
			return err
		}
		extras.Blocks = blocks
	}
	path := "/chunks/" + f.Ref.ID.String()
	if f.Planned {
		path += "?planned"
	}
	resp, err := f.get(ctx, path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.ContentLength < 1 || resp.ContentLength > int64(f.Ref.Size) {
		return fmt.Errorf("%w: %d bytes offered", chunk.ErrCorrupt, resp.ContentLength)
	}
	zstd := resp.Header.Get(encodingHeader) == zstdEncoding
	f.spool.buf, f.spool.giveBack = chunk.Borrow(int(resp.ContentLength))
	data := f.spool.buf
	f.spool.publish(func(s *spoolState) { s.size, s.zstd = len(data), zstd })
	if err := f.receive(resp.Body, data, zstd); err != nil {
		return err
	}
	if zstd {
		if err := f.unpack(data); err != nil {
			return err
		}
		if f.exchange.feedsOthers() {
			extras.Packed = data
		}
	}
	return local(f.writer.Commit(extras))
}

// receive fills data, passing it on and, unless it is compressed, storing it as
// it comes.
func (f *fetch) receive(body io.Reader, data []byte, zstd bool) error {
	passed, stored, passedAt := 0, 0, time.Now()
	storeStep := store.WriteStep
	if len(data) < storeStep { // or all the work would wait for the last byte
		storeStep = step
	}
	for filled := 0; filled < len(data); {
		n, err := body.Read(data[filled:min(passed+step, len(data))])
		filled += n
		f.Moved.Add(int64(n))
		if filled < len(data) && err != nil {
			return err
		}
		if filled < min(passed+step, len(data)) && time.Since(passedAt) < passOnAfter {
			continue
		}
		f.watchdog.Reset(f.patience())
		f.spool.publish(func(s *spoolState) { s.filled = filled })
		passed, passedAt = filled, time.Now()
		if upTo := min(stored+storeStep, len(data)); !zstd && filled >= upTo {
			if filled == len(data) {
				upTo = filled
			}
			if _, err := f.writer.Write(data[stored:upTo]); err != nil {
				return local(err)
			}
			stored = upTo
		}
	}
	return nil
}

func (f *fetch) unpack(packed []byte) error {
	return local(chunk.Unpack(packed, func(raw []byte) error {
		_, err := f.writer.Write(raw)
		return err
	}))
}

// feedsOthers reports whether this member sends chunks over links that cost.
func (e *Exchange) feedsOthers() bool {
	for route := range e.catalog.State().Routes() {
		if cluster.IDC(route.From) == e.idc {
			return true
		}
	}
	return e.role == cluster.Coordinator
}

func (f *fetch) blocks(ctx context.Context) ([]byte, error) {
	resp, err := f.get(ctx, "/blocks/"+f.Ref.ID.String())
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return io.ReadAll(io.LimitReader(resp.Body, 4*chunk.MaxSize))
}

// complain has the source check its copy. One that went bad silently since its
// last check would otherwise be sent on, to downloaders too, until the next.
func (f *fetch) complain(ctx context.Context) {
	if resp, err := f.get(ctx, "/recheck/"+f.Ref.ID.String()); err == nil {
		_ = resp.Body.Close()
	}
}

func (f *fetch) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+f.Address+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := f.exchange.client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which says nothing new
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 512))
		return nil, fmt.Errorf("refused: %q", strings.TrimSpace(string(why)))
	}
	return resp, nil
}
