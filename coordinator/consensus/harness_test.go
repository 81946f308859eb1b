package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/pki/pkitest"
	"spate/internal/wire"
)

// listFSM is a list of entries. Applying one returns the new length.
type listFSM struct {
	mu       sync.Mutex
	entries  []string
	restored atomic.Bool
}

func (f *listFSM) Apply(l *raft.Log) any {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.entries = append(f.entries, string(l.Data))
	return len(f.entries)
}

func (*listFSM) BeginReplay() {}
func (*listFSM) EndReplay()   {}

func (f *listFSM) list() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.entries)
}

func (f *listFSM) Snapshot() (raft.FSMSnapshot, error) { return listSnapshot(f.list()), nil }

func (f *listFSM) Restore(r io.ReadCloser) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.restored.Store(true)
	return json.NewDecoder(r).Decode(&f.entries)
}

type listSnapshot []string

func (listSnapshot) Release() {}

func (s listSnapshot) Persist(sink raft.SnapshotSink) error {
	return errors.Join(json.NewEncoder(sink).Encode(s), sink.Close())
}

// group is coordinators that talk over loopback.
type group struct {
	t         testing.TB
	ca        *pki.CA
	tweak     func(*raft.Config)
	members   []*member
	addresses sync.Map // of running members, by ID
	refused   sync.Map // by ID
}

type member struct {
	*Node // nil while it is down
	dir   string
	self  *pki.Identity
	mux   *wire.Mux
	fsm   *listFSM
}

// newGroup returns a group of size voters.
func newGroup(t testing.TB, size int, tweak func(*raft.Config)) *group {
	g := &group{t: t, ca: pkitest.NewCA(t), tweak: tweak}
	g.add()
	for range size - 1 {
		id := g.add().id
		g.asLeader(func(m *member) error { return m.AddLearner(t.Context(), id) })
		g.asLeader(func(m *member) error { return m.Promote(t.Context(), id) })
	}
	return g
}

func defaults(*raft.Config) {}

func (g *group) add() *member {
	m := &member{dir: g.t.TempDir(), self: pkitest.NewMember(g.t, g.ca, cluster.Coordinator)}
	g.members = append(g.members, m)
	g.start(m)
	g.t.Cleanup(func() { g.kill(m) })
	return m
}

// start runs m on a new address, with an empty FSM.
func (g *group) start(m *member) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	g.check(err)
	log := slog.New(slog.NewTextHandler(g.t.Output(), nil)).With("member", m.self.ID())
	m.mux, m.fsm = wire.Listen(l, m.self, log), new(listFSM)
	conf := raftConfig(m.self.ID())
	g.tweak(conf)
	m.Node, err = open(Config{
		Dir: m.dir, Identity: m.self, Listener: m.mux.Listener(wire.Raft), FSM: m.fsm, Found: m == g.members[0], Log: log,
		Address: func(id cluster.MemberID) (string, bool) {
			v, _ := g.addresses.Load(id)
			address, ok := v.(string)
			return address, ok
		},
		Admit: func(id cluster.MemberID) bool {
			_, refused := g.refused.Load(id)
			return !refused
		},
	}, conf)
	g.check(err)
	g.addresses.Store(m.id, l.Addr().String())
}

// kill stops m without a word to the others.
func (g *group) kill(m *member) {
	if m.Node != nil {
		g.addresses.Delete(m.id)
		m.stop()
		g.check(errors.Join(m.Close(), m.mux.Close()))
		m.Node = nil
	}
}

func (g *group) running(except *member) []*member {
	return slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.Node == nil || m == except })
}

// asLeader returns the first member on which do succeeds.
func (g *group) asLeader(do func(*member) error) (leader *member) {
	g.t.Helper()
	g.waitFor("a leader", func() bool {
		return slices.ContainsFunc(g.running(nil), func(m *member) bool {
			leader = m
			return do(m) == nil
		})
	})
	return leader
}

func (g *group) leader() *member {
	g.t.Helper()
	return g.asLeader(func(m *member) error { return m.Verify(g.t.Context()) })
}

// apply commits entry at least once.
func (g *group) apply(entry string) *member {
	g.t.Helper()
	return g.asLeader(func(m *member) error {
		_, err := m.Apply(g.t.Context(), []byte(entry))
		return err
	})
}

// converge waits until every running member has applied just these entries.
func (g *group) converge(want ...string) {
	g.t.Helper()
	for _, m := range g.running(nil) {
		g.waitFor("the entries to reach "+string(m.id), func() bool { return slices.Equal(slices.Compact(m.fsm.list()), want) })
	}
}

func (g *group) waitFor(what string, done func() bool) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for !done() {
		if wire.Sleep(ctx, 200*time.Microsecond) != nil {
			g.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (g *group) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}
