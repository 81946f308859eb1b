// Package coordinator is the central daemon. It holds the catalog and the
// master copy of the bytes, directs transfers, and redirects downloaders.
package coordinator

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"spate/coordinator/consensus"
	"spate/coordinator/fleet"
	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/name"
	"spate/internal/serve"
	"spate/internal/wire"
	"spate/proto/pb"
	"spate/scheduler"
)

const (
	// startWait is how long a restarting coordinator waits for a leader before
	// it calls itself ready all the same: it can redirect without one.
	startWait  = 3 * time.Second
	tallyEvery = 10 * time.Second
)

// Config is a coordinator's flags.
type Config struct {
	daemon.Config
	FTP             string // empty for no FTP
	FTPPassivePorts string
}

type coordinator struct {
	*daemon.Daemon
	raft      *consensus.Node
	scheduler *scheduler.Scheduler
	fleet     *fleet.Fleet
	repairer  *repairer
	library   *library
	// reign is set while this coordinator leads and has applied all before it.
	reign atomic.Pointer[reign]
	// voting is held for writing while the set of voters changes, and for
	// reading from counting a majority's copies until the entry that relies on
	// them is committed.
	voting sync.RWMutex
}

// Run runs a coordinator until ctx ends.
func Run(ctx context.Context, cfg Config) (err error) {
	d, err := daemon.Open(cfg.Config, cluster.Coordinator, new(pb.Profile), 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	c := &coordinator{Daemon: d, scheduler: scheduler.New(d.Catalog.Settings)}
	founding, err := c.enrol(ctx)
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	if err := c.assemble(); err != nil {
		return err
	}
	c.raft, err = consensus.Open(consensus.Config{
		Dir: d.Dir.Path(), Identity: d.Identity, Listener: d.Mux.Listener(wire.Raft), FSM: fsm.Machine{Replica: d.Catalog},
		Address: c.address, Admit: func(id cluster.MemberID) bool { return !d.Catalog.State().Removed(id) },
		Found: founding, Log: d.Log,
	})
	if err != nil {
		return err
	}
	// Leadership is handed over before downloads drain, so that puts go on.
	closeRaft := sync.OnceValue(c.raft.Close)
	defer func() { err = errors.Join(err, closeRaft()) }()
	defer context.AfterFunc(ctx, func() { _ = closeRaft() })()
	defer c.mountAdmin()()
	serveFTP, err := c.openIngest(cfg)
	if err != nil {
		return err
	}
	return d.Run(ctx, c.started, c.serveAPI, c.keepTally, serveFTP,
		daemon.Endless(func(ctx context.Context) { c.raft.Lead(ctx, c.lead) }),
		daemon.Endless(c.repairer.run), daemon.Endless(c.library.run), daemon.Endless(c.keepCertificate))
}

func (c *coordinator) assemble() error {
	tally, err := fleet.OpenTally(c.Dir.Path("downloads.json"), c.Log)
	if err != nil {
		return err
	}
	c.fleet = fleet.New(c.Identity.ID(), c.Catalog, c.scheduler, tally, c.Log)
	c.repairer = newRepairer(c)
	c.library = &library{coordinator: c}
	err = c.Assemble(daemon.Part{
		Listener: c.fleet, Redirector: redirector{c}, Demand: c.repairer.demand, Current: c.current, IsAdmin: c.isAdmin,
		Orders: func([]*pb.Order) {}, Measured: func(load *pb.Load) { load.IpLibrary = c.library.mark.Load() },
	})
	if err != nil {
		return err
	}
	return c.library.start()
}

func (c *coordinator) started(ctx context.Context) error {
	member := func(s *catalog.State) bool { return s.Member(c.Identity.ID()) != nil }
	if err := c.Catalog.Until(ctx, func(s *catalog.State) bool { return member(s) || c.firstTokenPending() && s.Cluster() != nil }); err != nil {
		return err
	}
	if err := c.issueFirstToken(ctx); err != nil {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	c.fleet.Await(wait, c.current)
	return ctx.Err()
}

// current reports whether this coordinator's catalog is as new as the leader's.
func (c *coordinator) current() bool {
	if c.reign.Load() != nil {
		return true
	}
	leader, _ := c.raft.Leader()
	seq, ok := c.fleet.Seq(leader)
	return ok && leader != c.Identity.ID() && c.Catalog.State().Seq() >= seq
}

// address prefers what a member says now: the catalog cannot learn that a
// coordinator has moved until there is a quorum again.
func (c *coordinator) address(id cluster.MemberID) (string, bool) {
	if address, ok := c.fleet.Address(id); ok {
		return address, true
	}
	m := c.Catalog.State().Member(id)
	return m.GetProfile().GetAddress(), m != nil
}

// baseURL is the download port as users reach it.
func (c *coordinator) baseURL() string { return c.Profile.PublicUrls[0] }

func (c *coordinator) serveAPI(ctx context.Context) error {
	server := wire.NewGRPCServer(append(c.observeCalls(),
		grpc.ChainUnaryInterceptor(c.guardUnary), grpc.ChainStreamInterceptor(c.guardStream), grpc.WaitForHandlers(true))...)
	pb.RegisterMembershipServer(server, membershipAPI{coordinator: c})
	pb.RegisterPublisherServer(server, publisherAPI{coordinator: c})
	pb.RegisterAdminServer(server, adminAPI{coordinator: c})
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	return server.Serve(c.Mux.Listener(wire.GRPC))
}

func (c *coordinator) keepTally(ctx context.Context) error {
	for stopping := false; !stopping; {
		stopping = wire.Sleep(ctx, tallyEvery) != nil
		s := c.Catalog.State()
		err := c.fleet.Downloads.Save(func(release string) bool {
			_, err := fsm.FindRelease(s, name.Path(release))
			return err == nil
		})
		if err != nil {
			c.Log.Warn("cannot save the download counts", "err", err)
		}
	}
	return nil
}

// redirector holds the first requests after a start until the nodes have had a
// moment to connect. Otherwise the centre would serve them, which costs money.
type redirector struct{ *coordinator }

func (r redirector) Choose(ctx context.Context, d serve.Demand) []string {
	urls := r.scheduler.Choose(ctx, d)
	if len(urls) == 0 && r.fleet.WarmingUp() {
		r.fleet.Await(ctx, func() bool { return !r.fleet.WarmingUp() })
		return r.scheduler.Choose(ctx, d)
	}
	return urls
}
