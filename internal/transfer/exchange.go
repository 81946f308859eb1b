// Package transfer moves chunks between members, as HTTP/1.1 inside the
// cluster's mutual TLS. A member passes a chunk on while it is still arriving;
// every receiver checks the whole chunk before it stores it.
package transfer

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"spate/internal/catalog"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/notify"
	"spate/internal/pki"
	"spate/internal/store"
	"spate/internal/wire"
)

const (
	// step is how many bytes are read, written and passed on at a time.
	step = 256 << 10
	// stallLimit ends a transfer on which no byte has moved.
	stallLimit = 15 * time.Second

	encodingHeader = "Spate-Encoding"
	zstdEncoding   = "zstd"
)

// Link is the kind of path between two members.
type Link int

// The kinds of link. Only Local is free.
const (
	Local       Link = iota // between two nodes of one IDC
	Centre                  // between a coordinator and a node
	Route                   // between nodes of two IDCs
	Replication             // between two coordinators
	linkKinds
)

func (l Link) String() string { return [...]string{"idc", "centre", "route", "coordinator"}[l] }

// Exchange is one member's end of all chunk transfers.
type Exchange struct {
	self     cluster.MemberID
	role     cluster.Role
	idc      cluster.IDC
	catalog  *catalog.Replica
	store    *store.Store
	log      *slog.Logger
	client   *http.Client
	spare    *rate.Limiter // the bandwidth that downloaders leave
	arrivals notify.Broadcast
	sent     [linkKinds]atomic.Int64

	mu     sync.Mutex
	spools map[chunk.ID][]*spool
	caps   map[cluster.IDC]*rate.Limiter
}

// New returns the exchange of the member id. A coordinator's IDC is empty.
func New(id *pki.Identity, role cluster.Role, idc cluster.IDC, replica *catalog.Replica, chunks *store.Store, log *slog.Logger) *Exchange {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, stallLimit)
		defer cancel()
		conn, err := wire.Dial(ctx, address, wire.Chunks, id.ClientConfig(pki.Peer{}))
		if err != nil {
			return nil, err
		}
		return conn, nil
	}
	return &Exchange{
		self: id.ID(), role: role, idc: idc, catalog: replica, store: chunks, log: log,
		client: &http.Client{Transport: &http.Transport{
			DialContext: dial, DisableCompression: true,
			MaxIdleConns: 64, MaxIdleConnsPerHost: 8, IdleConnTimeout: 90 * time.Second,
		}},
		spare:  rate.NewLimiter(rate.Inf, step),
		spools: map[chunk.ID][]*spool{},
		caps:   map[cluster.IDC]*rate.Limiter{},
	}
}

// Sent is the bytes sent to other members so far, by kind of link.
func (e *Exchange) Sent() map[Link]int64 {
	sent := map[Link]int64{}
	for link := range linkKinds {
		sent[link] = e.sent[link].Load()
	}
	return sent
}
