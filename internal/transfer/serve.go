package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/wire"
)

// newsDelay is how long a source waits for what its peer has heard first: an
// order to fetch the chunk, or the peer's own entry in the catalog.
const newsDelay = 2 * time.Second

var pieces = sync.Pool{New: func() any { return new([step]byte) }}

type peerKey struct{}

// Serve answers other members until ctx ends.
func (e *Exchange) Serve(ctx context.Context, l net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /chunks/{id}", e.handle((*sending).chunk))
	mux.HandleFunc("GET /blocks/{id}", e.handle((*sending).blocks))
	mux.HandleFunc("GET /recheck/{id}", e.handle((*sending).recheck))
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: stallLimit, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(e.log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			peer, _ := c.(*wire.Conn).Peer()
			return context.WithValue(ctx, peerKey{}, peer)
		},
	}
	defer e.client.CloseIdleConnections()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); ctx.Err() == nil {
		return fmt.Errorf("serve chunks: %w", err)
	}
	return nil
}

// sending is one answer to another member.
type sending struct {
	*Exchange
	w       http.ResponseWriter
	r       *http.Request
	id      chunk.ID
	peer    pki.Peer
	peerIDC cluster.IDC
	link    Link
	started bool
}

func (e *Exchange) handle(answer func(*sending) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := &sending{Exchange: e, w: w, r: r}
		s.peer, _ = r.Context().Value(peerKey{}).(pki.Peer)
		// The last answer on this connection left its deadline behind.
		err := s.extendDeadline()
		if err == nil {
			s.id, err = chunk.ParseID(r.PathValue("id"))
		}
		if err == nil {
			err = s.admit()
		}
		if err == nil {
			err = answer(s)
		}
		if err != nil && s.started {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	}
}

// admit lets a node fetch only from its own IDC, a coordinator, or a route.
func (s *sending) admit() error {
	ctx, cancel := context.WithTimeout(s.r.Context(), newsDelay)
	defer cancel()
	_ = s.catalog.Until(ctx, func(state *catalog.State) bool {
		return s.peer.Role == cluster.Coordinator || state.Member(s.peer.ID) != nil || state.Removed(s.peer.ID)
	})
	state := s.catalog.State()
	s.peerIDC = cluster.IDC(state.Member(s.peer.ID).GetProfile().GetIdc())
	switch {
	case state.Removed(s.peer.ID):
		return errors.New("you were removed from the cluster")
	case s.role == cluster.Coordinator && s.peer.Role == cluster.Coordinator:
		s.link = Replication
	case s.role == cluster.Coordinator || s.peer.Role == cluster.Coordinator:
		s.link = Centre
	case s.peerIDC == s.idc:
		s.link = Local
	case state.HasRoute(s.idc, s.peerIDC):
		s.link = Route
	default:
		return fmt.Errorf("no route is open from %s to %s", s.idc, s.peerIDC)
	}
	return nil
}

func (s *sending) blocks() error {
	_, err := s.w.Write(s.store.Blocks(s.id))
	return err
}

func (s *sending) recheck() error {
	s.store.Recheck(s.id)
	return nil
}

func (s *sending) chunk() error {
	var arriving *spool
	found := func() bool {
		if s.store.Has(s.id) {
			return true
		}
		// The second look covers a transfer that ends between the other two.
		arriving = s.arriving(s.id)
		return arriving != nil || s.store.Has(s.id)
	}
	if !found() && s.r.URL.Query().Has("planned") {
		ctx, cancel := context.WithTimeout(s.r.Context(), newsDelay)
		defer cancel()
		_ = s.arrivals.Until(ctx, found)
	}
	if arriving != nil {
		defer arriving.release()
		return s.relay(arriving)
	}
	if s.link != Local {
		if err := s.packed(); err != nil || s.started {
			return err
		}
	}
	return s.raw()
}

func (s *sending) relay(from *spool) error {
	for sent := 0; ; {
		state, err := from.beyond(s.r.Context(), sent)
		if err != nil {
			return err
		}
		if sent == 0 {
			s.start(state.size, state.zstd)
		}
		if err := s.write(from.buf[sent:state.filled]); err != nil {
			return err
		}
		if sent = state.filled; sent == state.size {
			return nil
		}
	}
}

// packed sends the chunk's zstd form, if it has one.
func (s *sending) packed() error {
	f, err := s.store.OpenPacked(s.id)
	if f == nil {
		return err
	}
	defer f.Close()
	return s.copy(f, int(f.Size()), true)
}

func (s *sending) raw() error {
	h, err := s.store.Acquire(s.id)
	if err != nil {
		return err
	}
	defer h.Release()
	return s.copy(h.File, int(h.Size), false)
}

func (s *sending) copy(from io.ReaderAt, size int, zstd bool) error {
	piece := pieces.Get().(*[step]byte)
	defer pieces.Put(piece)
	s.start(size, zstd)
	for sent := 0; sent < size; sent += step {
		p := piece[:min(step, size-sent)]
		if _, err := from.ReadAt(p, int64(sent)); err != nil {
			return err
		}
		if err := s.write(p); err != nil {
			return err
		}
	}
	return nil
}

func (s *sending) start(size int, zstd bool) {
	s.started = true
	s.w.Header().Set("Content-Length", strconv.Itoa(size))
	s.w.Header().Set("Content-Type", "application/octet-stream")
	if zstd {
		s.w.Header().Set(encodingHeader, zstdEncoding)
	}
}

func (s *sending) write(p []byte) error {
	for len(p) > 0 {
		n, err := s.pace(len(p))
		if err == nil {
			err = s.extendDeadline()
		}
		if err == nil {
			_, err = s.w.Write(p[:n])
		}
		if err != nil {
			return err
		}
		s.sent[s.link].Add(int64(n))
		p = p[n:]
	}
	return http.NewResponseController(s.w).Flush()
}

// extendDeadline is generous: on a slow link one write waits for the socket's
// whole buffer to drain. TCP itself notices a peer that is gone.
func (s *sending) extendDeadline() error {
	return http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(10 * time.Minute))
}
