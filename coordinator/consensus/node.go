// Package consensus runs hashicorp/raft among the coordinators, over the
// cluster port. Raft knows members only by ID, so they may change address.
package consensus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/pki"
)

// Config is what a coordinator brings to raft. Every field but Found is needed.
type Config struct {
	Dir      string // holds raft.db and snapshots/
	Identity *pki.Identity
	Listener net.Listener // a wire.Mux's for wire.Raft; the Node closes it
	FSM      FSM

	// Address returns a member's current cluster address. It cannot rely on the
	// FSM alone, which after a restart holds only the last snapshot until a
	// leader has been elected.
	Address func(cluster.MemberID) (string, bool)

	// Admit is asked whenever bytes arrive from a coordinator. It should refuse
	// only members known to be removed: a new or lagging coordinator must hear
	// from a leader that its FSM does not list yet.
	Admit func(cluster.MemberID) bool

	Found bool // start a cluster of one, unless Dir has state already
	Log   *slog.Logger
}

// Node is one coordinator's part in raft. It is safe for concurrent use.
type Node struct {
	id        cluster.MemberID
	raft      *raft.Raft
	fsm       *watchedFSM
	storage   *storage
	transport *transport

	settled atomic.Uint64 // the last term in which this node, leading, passed a barrier

	running context.Context // ends during Close
	stop    context.CancelFunc
	workers sync.WaitGroup
	close   func() error
}

// Open restores the FSM from the last snapshot and starts raft.
func Open(cfg Config) (*Node, error) { return open(cfg, raftConfig(cfg.Identity.ID())) }

func open(cfg Config, conf *raft.Config) (*Node, error) {
	n := &Node{id: cfg.Identity.ID(), fsm: &watchedFSM{FSM: cfg.FSM}}
	cfg.FSM.BeginReplay()
	n.running, n.stop = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	conf.Logger = newLogger(n.running, cfg.Log)
	n.transport = newTransport(n.running, cfg, conf.Logger)
	if err := n.start(cfg, conf); err != nil {
		n.stop()
		return nil, errors.Join(fmt.Errorf("start raft in %s: %w", cfg.Dir, err), n.transport.Close())
	}
	n.workers.Go(n.transport.passOn)
	n.workers.Go(n.watchLeader)
	n.workers.Go(n.watchReplay)
	return n, nil
}

func (n *Node) start(cfg Config, conf *raft.Config) (err error) {
	if n.storage, err = openStorage(cfg.Dir, conf.Logger); err != nil {
		return err
	}
	if cfg.Found {
		err = n.storage.found(n.id)
	}
	if err == nil {
		stable := patientStore{n.storage.db, n.storage.db, n.running, cfg.Log}
		n.raft, err = raft.NewRaft(conf, n.fsm, n.storage.log, stable, n.storage.snapshots, n.transport)
	}
	if err != nil {
		return errors.Join(err, n.storage.db.Close())
	}
	n.transport.raft.Store(n.raft)
	return nil
}

func raftConfig(id cluster.MemberID) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(id)
	conf.Logger = hclog.NewNullLogger()
	conf.HeartbeatTimeout = silenceLimit
	conf.ElectionTimeout = silenceLimit
	conf.LeaderLeaseTimeout = silenceLimit
	conf.CommitTimeout = 250 * time.Millisecond // only a fallback: see transport.announce
	conf.ShutdownOnRemove = false
	conf.NoLegacyTelemetry = true

	// Raft counts entries, not bytes, and an entry may be large.
	conf.MaxAppendEntries = 32
	conf.SnapshotThreshold = 1024
	conf.TrailingLogs = 1024
	conf.SnapshotInterval = 5 * time.Second
	return conf
}

// Close stops raft. A leader first hands over, if it can within a second.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.HandOver(n.voters())
	n.stop() // Cuts the connections, which raft's goroutines may be waiting on.
	n.workers.Wait()
	err := n.raft.Shutdown().Error() // closes the transport too
	return errors.Join(err, n.storage.db.Close())
}

// Leader returns the member that this one believes to lead, which may be itself.
func (n *Node) Leader() (cluster.MemberID, bool) {
	_, id := n.raft.LeaderWithID()
	return cluster.MemberID(id), id != ""
}

// Term returns the newest term that this member has seen.
func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

// Stats is a member's view of raft.
type Stats struct {
	Term         uint64
	CommitIndex  uint64
	AppliedIndex uint64    // handed to the FSM, which may still be working on it
	LastContact  time.Time // with a leader: now on the leader, zero if never
}

// Stats returns figures for metrics. They are not read at a single instant.
func (n *Node) Stats() Stats {
	s := Stats{Term: n.Term(), CommitIndex: n.raft.CommitIndex(), AppliedIndex: n.raft.AppliedIndex(), LastContact: n.raft.LastContact()}
	if n.raft.State() == raft.Leader {
		s.LastContact = time.Now()
	}
	return s
}
