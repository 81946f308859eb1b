// Package uplink keeps a member's sessions with the coordinators. It reports to
// all of them, so that any can redirect and a new leader starts warm, and takes
// orders only from the leader.
package uplink

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/inventory"
	"spate/internal/notify"
	"spate/internal/pki"
	"spate/internal/wire"
	"spate/proto/pb"
)

// Config is what an Uplink reports on, and whom it tells of orders.
type Config struct {
	Identity  *pki.Identity
	Catalog   *catalog.Replica
	Inventory *inventory.Inventory
	Profile   *pb.Profile
	// Own is where a coordinator reaches its own cluster port.
	Own string
	// Seeds is where a coordinator that has no catalog looks for the others. It
	// may need them to renew its certificate, or to learn that it has moved.
	Seeds []string
	// Fill adds the member's present state to the first report of a session.
	Fill   func(*pb.Report)
	Orders func([]*pb.Order)
	Log    *slog.Logger
}

// Uplink is safe for concurrent use.
type Uplink struct {
	cfg      Config
	instance string
	changed  notify.Broadcast

	mu       sync.Mutex
	sessions map[*session]struct{}
	leader   *session
	reign    reign // the newest that any coordinator has spoken of
}

// reign orders leaders. Terms start again in each epoch.
type reign struct{ epoch, term uint64 }

func (r reign) before(o reign) bool {
	return cmp.Or(cmp.Compare(r.epoch, o.epoch), cmp.Compare(r.term, o.term)) < 0
}

// New returns an uplink that does nothing until Run.
func New(cfg Config) *Uplink {
	return &Uplink{cfg: cfg, instance: rand.Text(), sessions: map[*session]struct{}{}}
}

// Run follows the catalog's list of coordinators until ctx ends, or until
// this member must stop: it was removed, or is a copy of another.
func (u *Uplink) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	var links sync.WaitGroup
	defer links.Wait()
	defer fail(nil)
	running := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		changed := u.cfg.Catalog.MembersChanged()
		addresses := u.addresses(u.cfg.Catalog.State())
		for address, stop := range running {
			if !slices.Contains(addresses, address) {
				stop()
				delete(running, address)
			}
		}
		for _, address := range addresses {
			if running[address] == nil {
				linkCtx, stop := context.WithCancel(ctx)
				running[address] = stop
				links.Go(func() {
					if err := u.keep(linkCtx, address); err != nil {
						fail(err)
					}
				})
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (u *Uplink) addresses(s *catalog.State) (list []string) {
	if s.Cluster() == nil {
		list = slices.Clone(u.cfg.Seeds)
	}
	for _, m := range s.Coordinators() {
		if cluster.MemberID(m.Id) != u.cfg.Identity.ID() {
			list = append(list, m.Profile.Address)
		}
	}
	// A replaced coordinator's address may now be this one's.
	list = slices.DeleteFunc(list, func(address string) bool { return address == u.cfg.Profile.Address })
	if u.cfg.Own != "" {
		list = append(list, u.cfg.Own)
	}
	return list
}

// Dial connects to a coordinator as this member.
func (u *Uplink) Dial(address string) (*grpc.ClientConn, error) {
	return wire.DialGRPC(address, u.cfg.Identity.ClientConfig(pki.Peer{Role: cluster.Coordinator}))
}

// Post adds news to the next report of every session. What add puts there is
// shared between them, and must not change afterwards.
func (u *Uplink) Post(add func(*pb.Report)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for s := range u.sessions {
		add(s.pending)
		s.wake.Raise()
	}
}

// Changed returns a channel that closes when Coordinator's answer may differ.
func (u *Uplink) Changed() <-chan struct{} { return u.changed.Next() }

// Coordinator returns a connection to the leader, or else to any coordinator
// that answers, or nil.
func (u *Uplink) Coordinator() (conn *grpc.ClientConn, leader bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.leader != nil {
		return u.leader.conn, true
	}
	for s := range u.sessions {
		if s.answered {
			return s.conn, false
		}
	}
	return nil, false
}

// Hears reports whether the coordinator at address has answered in a session
// that is still open.
func (u *Uplink) Hears(address string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	for s := range u.sessions {
		if s.address == address && s.answered {
			return true
		}
	}
	return false
}

// heed takes in a directive, and reports whether its orders are to be obeyed.
func (u *Uplink) heed(s *session, d *pb.Directive) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	was, answered := u.leader, s.answered
	s.answered = true
	switch r := (reign{d.Epoch, d.Term}); {
	case d.Leader && !r.before(u.reign):
		u.leader, u.reign = s, r
	case u.leader == s:
		u.leader = nil
	}
	if was != u.leader || !answered {
		u.changed.Send()
	}
	return u.leader == s
}
