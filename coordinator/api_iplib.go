package coordinator

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator/fleet"
	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/iplib"
	"spate/proto/pb"
)

// tableWait is how long an import waits for the coordinators to be using it.
const tableWait = 15 * time.Second

func (a adminAPI) ImportIPSource(stream pb.Admin_ImportIPSourceServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := daemon.CheckLabel("the import's name", first.Name); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if first.Name == embeddedSource {
		return status.Errorf(codes.InvalidArgument, "%q is the name of the built-in table; rename the file", first.Name)
	}
	data, err := gather(nil, first, stream.Recv, iplib.MaxFileSize)
	if err != nil {
		return err
	}
	source, err := iplib.Decode(data)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	response := &pb.ImportIPSourceResponse{Ranges: int64(source.Len()), Outcome: a.repeated(ctx)}
	for _, taken := range a.scheduler.Table().Overlap(source) {
		if taken.From != first.Name {
			response.Taken = append(response.Taken, &pb.TakenAddresses{From: taken.From, Ipv4: taken.IPv4, Ipv6: taken.IPv6.String()})
		}
	}
	if response.Outcome == nil {
		event, err := a.storeImport(ctx, &pb.IPSource{Name: first.Name, Ranges: response.Ranges}, data)
		if err != nil {
			return err
		}
		response.Outcome = a.outcome(ctx, event)
	}
	a.awaitTables(ctx)
	return stream.SendAndClose(response)
}

// storeImport uses an upload without a release, which stays on the coordinators.
func (a adminAPI) storeImport(ctx context.Context, source *pb.IPSource, data []byte) (*pb.Event, error) {
	begun, err := a.propose(ctx, &pb.Command{Op: &pb.Command_Begin{Begin: &pb.Upload{Key: callerOf(ctx).key()}}})
	if err != nil {
		return nil, err
	}
	source.Id = begun.Upload.Id
	refs, _, err := a.addBytes(ctx, source.Id, data)
	if err != nil {
		return nil, err
	}
	source.Chunks = chunk.EncodeRefs(refs...)
	return a.whenCopied(ctx, cluster.ContentID(source.Id), a.Catalog.State().Seq(), &pb.Command{Op: &pb.Command_ImportIp{ImportIp: source}})
}

// awaitTables waits until the coordinators choose nodes by the catalog's imports.
func (a adminAPI) awaitTables(ctx context.Context) {
	wait, cancel := context.WithTimeout(ctx, tableWait)
	defer cancel()
	a.fleet.Await(wait, func() bool {
		voters, want := a.voters(), libraryMark(imports(a.Catalog.State()))
		return a.fleet.Count(voters, func(m fleet.Member) bool { return m.Load().GetIpLibrary() != want }) == 0
	})
}

func (a adminAPI) ListIPSources(context.Context, *emptypb.Empty) (*pb.ListIPSourcesResponse, error) {
	sources := []*pb.IPSource{{Name: embeddedSource, Ranges: int64(iplib.Embedded().Len())}}
	return &pb.ListIPSourcesResponse{Sources: append(sources, imports(a.Catalog.State())...)}, nil
}

func (a adminAPI) RemoveIPSource(ctx context.Context, r *pb.RemoveIPSourceRequest) (*pb.Outcome, error) {
	if r.Name == embeddedSource {
		return nil, status.Error(codes.InvalidArgument, "the embedded table cannot be removed; any import overrides it")
	}
	outcome, err := a.change(ctx, &pb.Command{Op: &pb.Command_RemoveIp{RemoveIp: r}})
	if err != nil {
		return nil, err
	}
	a.awaitTables(ctx)
	return outcome, nil
}
