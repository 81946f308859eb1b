package coordinator

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// releaseEvents are the kinds whose subject is a release.
var releaseEvents = []pb.Event_Kind{
	pb.Event_PUBLISH, pb.Event_STAGE, pb.Event_PROMOTE, pb.Event_SCHEDULE, pb.Event_ROLLBACK, pb.Event_REMOVE, pb.Event_EXPIRE,
}

func (who caller) sees(e *pb.Event) bool {
	return cluster.Role(who.token.Role) == cluster.Admin || e.Kind == pb.Event_RESTORE ||
		slices.Contains(releaseEvents, e.Kind) && who.may(name.Path(e.Subject)) == nil
}

func (a publisherAPI) Watch(r *pb.WatchRequest, stream pb.Publisher_WatchServer) error {
	ctx, s := stream.Context(), a.Catalog.State()
	at := s.Seq()
	if r.Since != nil {
		at = cluster.Seq(*r.Since)
	}
	for first := true; ; first = false {
		if at > s.Seq() {
			return status.Errorf(codes.OutOfRange, "there has been no change %d yet; the last is %d", at, s.Seq())
		}
		if forgotten := s.Cluster().ForgottenSeq; uint64(at) < forgotten {
			return status.Errorf(codes.OutOfRange, "changes up to %d are no longer kept: catch up with `spate ls`, and watch from --since %d or later", forgotten, forgotten)
		}
		response := &pb.WatchResponse{Seq: uint64(s.Seq())}
		for e := range s.Events(at) {
			if len(response.Events) == pageSize {
				response.Seq = response.Events[pageSize-1].Seq
				break
			}
			if callerOf(ctx).sees(e) {
				e = proto.CloneOf(e)
				e.RequestKey = ""
				response.Events = append(response.Events, e)
			}
		}
		if first || len(response.Events) > 0 {
			if err := stream.Send(response); err != nil {
				return err
			}
		}
		at = cluster.Seq(response.Seq)
		if err := a.Catalog.Until(ctx, func(next *catalog.State) bool { s = next; return s.Seq() > at }); err != nil {
			return err
		}
	}
}
