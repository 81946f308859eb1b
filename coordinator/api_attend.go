package coordinator

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"spate/coordinator/fleet"
	"spate/coordinator/fsm"
	"spate/internal/cluster"
	"spate/proto/pb"
)

const (
	progressEvery = 100 * time.Millisecond
	// attendBeat is the longest silence on an Attend stream.
	attendBeat = time.Second
	eagerNodes = 100
)

func (a publisherAPI) Attend(r *pb.UploadRequest, stream pb.Publisher_AttendServer) error {
	ctx := stream.Context()
	_, done, err := a.upload(ctx, r.Upload)
	if err != nil {
		return err
	}
	defer done()
	tick := time.NewTicker(progressEvery)
	defer tick.Stop()
	var vigil fleet.Vigil
	var sent *pb.Spread
	var sentAt time.Time
	for {
		changed, sealed := a.fleet.Changed(), a.Catalog.Changed()
		u, err := a.awake(ctx, r.Upload)
		if err != nil {
			return err
		}
		now := time.Now()
		spread := vigil.Look(a.fleet, uploadSubject(u), now)
		spread.Release = u.Release
		if since := now.Sub(sentAt); spread.Ready || since > attendBeat || since >= progressEvery && !proto.Equal(spread, sent) {
			if err := stream.Send(spread); err != nil || spread.Ready {
				return err
			}
			sent, sentAt = spread, now
		}
		// Only a sealed upload can become ready. In a large fleet a look takes
		// long and news never stops, so there the ticker has to do.
		if u.Content == nil || nodeCount(spread) > eagerNodes {
			changed = nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-sealed:
		case <-tick.C:
		}
	}
}

func nodeCount(spread *pb.Spread) (n int) {
	for _, idc := range spread.Idcs {
		n += len(idc.Nodes)
	}
	return n
}

// awake returns an upload, having woken it if it was idle.
func (a publisherAPI) awake(ctx context.Context, id uint64) (*pb.Upload, error) {
	u, err := fsm.OpenUpload(a.Catalog.State(), id)
	if err == nil && u.IdleAt != nil {
		_, err = a.propose(ctx, &pb.Command{Op: &pb.Command_SetIdle{SetIdle: &pb.SetIdle{Upload: id}}})
	}
	return u, err
}

func uploadSubject(u *pb.Upload) fleet.Subject {
	return fleet.Subject{ID: cluster.ContentID(u.Id), Since: cluster.Seq(u.SealedSeq)}
}
