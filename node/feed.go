package node

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"spate/internal/catalog"
	"spate/internal/daemon"
	"spate/internal/wire"
	"spate/proto/pb"
)

// feed keeps the node's catalog in step with a coordinator's.
type feed struct {
	*daemon.Daemon
	current atomic.Bool // it has caught up with the leader
}

// run follows the leader, or without one any coordinator. With no session at
// all it tries the seeds, whose catalog says where the coordinators are now.
func (f *feed) run(ctx context.Context) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		changed := f.Uplink.Changed()
		conn, leader := f.Uplink.Coordinator()
		var err error
		if conn != nil {
			err = f.followUntil(ctx, changed, conn, leader)
		} else if seeds := f.Seeds(); len(seeds) > 0 {
			err = f.followSeed(ctx, changed, seeds[attempt%len(seeds)])
		}
		f.current.Store(false)
		f.Log.Debug("the catalog feed ended", "err", err)
		select {
		case <-changed:
			attempt = -1
		case <-ctx.Done():
		case <-time.After(wire.Backoff(attempt)):
		}
	}
}

func (f *feed) followSeed(ctx context.Context, until <-chan struct{}, address string) error {
	conn, err := f.Uplink.Dial(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if f.Uplink.Renew(ctx, conn) {
		return nil
	}
	return f.followUntil(ctx, until, conn, false)
}

func (f *feed) followUntil(ctx context.Context, until <-chan struct{}, conn *grpc.ClientConn, leader bool) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher.Go(func() {
		select {
		case <-until:
			cancel()
		case <-ctx.Done():
		}
	})
	stream, err := pb.NewMembershipClient(conn).Follow(ctx, f.Catalog.State().Cursor())
	for err == nil {
		var item *pb.FeedItem
		if item, err = stream.Recv(); err != nil {
			break
		}
		switch {
		case item.Page != nil:
			err = f.replace(item.Page, stream)
		case len(item.Changes) > 0:
			err = f.apply(item.Changes)
		default:
			f.current.Store(leader)
		}
	}
	return err
}

func (f *feed) apply(changes []*pb.Change) error {
	for _, change := range changes {
		if at := uint64(f.Catalog.State().Seq()); change.Seq != at+1 {
			return fmt.Errorf("change %d does not follow %d", change.Seq, at)
		}
		f.Catalog.Apply(change, 0)
	}
	return nil
}

func (f *feed) replace(first *pb.Page, stream pb.Membership_FollowClient) error {
	s, _, err := catalog.FromPages(func() (*pb.Page, error) {
		if page := first; page != nil {
			first = nil
			return page, nil
		}
		item, err := stream.Recv()
		return item.GetPage(), err
	})
	if err == nil {
		f.Catalog.Replace(s, 0)
	}
	return err
}
