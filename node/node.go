// Package node is the daemon that holds a copy of everything inside an IDC and
// serves downloads.
package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/units"
	"spate/iplib"
	"spate/proto/pb"
)

// startWait is how long a starting node waits to hear from a coordinator
// before it calls itself ready all the same.
const startWait = 2 * time.Second

// Config is a node's flags.
type Config struct {
	daemon.Config
	IDC      cluster.IDC
	Carriers []iplib.Carrier
	Region   iplib.Region
	Capacity units.Rate
	Quota    units.Size // 0 for none
}

type node struct {
	*daemon.Daemon
	capacity units.Rate
	feed     feed
	puller   *puller
	demands  *demands
}

// Run runs a node until ctx ends.
func Run(ctx context.Context, cfg Config) (err error) {
	if err := daemon.CheckLabel("--idc", string(cfg.IDC)); err != nil {
		return err
	}
	if cfg.Capacity <= 0 {
		return errors.New("--capacity must be more than 0")
	}
	profile := &pb.Profile{Idc: string(cfg.IDC), Region: string(cfg.Region), Capacity: int64(cfg.Capacity)}
	for _, carrier := range cfg.Carriers {
		profile.Carriers = append(profile.Carriers, string(carrier))
	}
	d, err := daemon.Open(cfg.Config, cluster.Node, profile, cfg.Quota)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if err := d.Enrol(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	n := &node{Daemon: d, capacity: cfg.Capacity, feed: feed{Daemon: d}, puller: newPuller(d)}
	n.demands = newDemands(d, n.puller)
	err = d.Assemble(daemon.Part{
		Elsewhere: n.elsewhere, Demand: n.demands.demand, Current: n.feed.current.Load,
		Orders: n.puller.obey, Measured: n.measured, Transfers: n.puller.running,
	})
	if err != nil {
		return err
	}
	d.Metrics.Sample(n.sample)
	return d.Run(ctx, n.started, daemon.Endless(n.feed.run), daemon.Endless(n.puller.run))
}

func (n *node) started(ctx context.Context) error {
	timeout := time.After(startWait)
	for {
		changed := n.Uplink.Changed()
		if conn, _ := n.Uplink.Coordinator(); conn != nil {
			return nil
		}
		select {
		case <-changed:
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// measured counts what eviction could free as room, and gives replication the
// bandwidth that downloaders leave.
func (n *node) measured(load *pb.Load) {
	if load.Room < maxTransfers*chunk.MaxSize {
		load.Tight = true
		if load.Room += n.Inventory.Spare(); load.Room >= chunk.MaxSize {
			load.Trouble = n.Store.Failing()
		}
	}
	n.Exchange.SetSpare(spare(n.capacity, units.Rate(load.DownloadRate)))
}

// spare is what replication may send, or 0 for no limit. It stops short of the
// capacity so that downloads have room to grow into, which shrinks it further.
func spare(capacity, downloads units.Rate) units.Rate {
	if downloads < capacity/50 {
		return 0
	}
	return max(capacity*8/10-downloads, capacity/25, 1)
}

// elsewhere sends a download to a coordinator when this node lacks some of the
// version and has no room to fetch it.
func (n *node) elsewhere(v *pb.Version) (baseURL string, ok bool) {
	if n.Load().Trouble == "" || n.Inventory.Complete(cluster.ContentID(v.Id)) {
		return "", false
	}
	// One that this node cannot hear may still be within the client's reach.
	coordinators := sample(n.Catalog.State().Coordinators())
	heard := slices.IndexFunc(coordinators, func(m *pb.Member) bool { return n.Uplink.Hears(m.Profile.Address) })
	return coordinators[max(heard, 0)].Profile.PublicUrls[0], true
}
