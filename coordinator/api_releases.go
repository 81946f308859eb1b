package coordinator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/coordinator/fleet"
	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/link"
	"spate/internal/manifest"
	"spate/internal/name"
	"spate/proto/pb"
)

const (
	defaultLinkTTL = time.Hour
	maxGridCells   = 1024
)

func (a publisherAPI) Promote(ctx context.Context, r *pb.PromoteRequest) (*pb.Outcome, error) {
	n, err := callerOf(ctx).path(r.Name)
	if err != nil {
		return nil, err
	}
	if outcome := a.repeated(ctx); outcome != nil {
		return outcome, nil
	}
	v, err := fsm.Promotable(a.Catalog.State(), n, r.Version, time.Now())
	if err != nil {
		return nil, err
	}
	if !r.Now && !r.At.AsTime().After(time.Now()) {
		a.fleet.Await(ctx, func() bool { return !a.fleet.WarmingUp() })
		if lacking := a.lackingIDCs(v); len(lacking) > 0 {
			return nil, status.Errorf(codes.FailedPrecondition,
				"version %d of %q is not yet whole in %s; wait with `spate status --wait`, or add --now", v.Number, n, strings.Join(lacking, ", "))
		}
	}
	return a.change(ctx, &pb.Command{Op: &pb.Command_Promote{Promote: &pb.PromoteRequest{Name: string(n), Version: v.Number, At: r.At, Now: r.Now}}})
}

// lackingIDCs lists the IDCs without a whole copy of v.
func (c *coordinator) lackingIDCs(v *pb.Version) (idcs []string) {
	spread := c.fleet.Spread(versionSubject(v), 0)
	for _, idc := range spread.Idcs {
		if !idc.HasCopy {
			idcs = append(idcs, idc.Idc)
		}
	}
	return idcs
}

func versionSubject(v *pb.Version) fleet.Subject {
	return fleet.Subject{ID: cluster.ContentID(v.Id), Since: cluster.Seq(v.ShownSeq)}
}

func (a publisherAPI) Rollback(ctx context.Context, r *pb.RollbackRequest) (*pb.Outcome, error) {
	n, err := callerOf(ctx).path(r.Name)
	if err != nil {
		return nil, err
	}
	return a.change(ctx, &pb.Command{Op: &pb.Command_Rollback{Rollback: &pb.RollbackRequest{Name: string(n), Version: r.Version}}})
}

func (a publisherAPI) Remove(ctx context.Context, r *pb.RemoveRequest) (*pb.Outcome, error) {
	who := callerOf(ctx)
	n, err := who.path(r.Name)
	if err != nil {
		return nil, err
	}
	if r.Purge && cluster.Role(who.token.Role) != cluster.Admin {
		return nil, wrongRole(who.token, cluster.Admin)
	}
	return a.change(ctx, &pb.Command{Op: &pb.Command_Remove{Remove: &pb.RemoveRequest{Name: string(n), Version: r.Version, Purge: r.Purge}}})
}

// located is what a path names: one file, or the files of a directory.
type located struct {
	catalog.Target
	file *manifest.File // nil for a directory
}

func (c *coordinator) locate(ctx context.Context, path name.Path, number uint64) (located, error) {
	s := c.Catalog.State()
	target, ok := s.Resolve(path, cluster.Version(number), time.Now())
	switch {
	case !ok && number != 0:
		return located{}, status.Errorf(codes.NotFound, "%q has no version %d; `spate versions` lists those that are kept", path, number)
	case !ok && s.Occupied(path):
		return located{}, status.Errorf(codes.NotFound, "%q has no live version; name a staged one with --version", path)
	case !ok:
		return located{}, cmp.Or(fsm.NotAFolder(s, path), status.Errorf(codes.NotFound, "nothing is published as %q; `spate ls` lists what is", path))
	}
	m, err := c.Content.Manifest(ctx, target.Version)
	if err != nil {
		return located{}, err
	}
	if len(m.Under(target.Path)) == 0 {
		return located{}, status.Errorf(codes.NotFound, "version %d of %q has no %q", target.Version.Number, target.Release.Name, target.Path)
	}
	return located{target, m.Find(target.Path)}, nil
}

func (a publisherAPI) Sign(ctx context.Context, r *pb.SignRequest) (*pb.SignResponse, error) {
	path, err := callerOf(ctx).path(r.Path)
	if err != nil {
		return nil, err
	}
	found, err := a.locate(ctx, path, r.Version)
	if err != nil {
		return nil, err
	}
	ttl := r.Ttl.AsDuration()
	if ttl <= 0 {
		ttl = defaultLinkTTL
	}
	expires := time.Now().Add(ttl).Add(time.Second - 1).Truncate(time.Second)
	number := found.Version.Number
	signed := link.Sign(a.Catalog.State().Cluster().LinkKey, name.Path(found.Release.Name), path, cluster.Version(number), found.file == nil, expires)
	return &pb.SignResponse{Url: a.baseURL() + signed, Version: number, ExpiresAt: timestamppb.New(expires)}, nil
}

func (a publisherAPI) ReleaseStatus(ctx context.Context, r *pb.ReleaseStatusRequest) (*pb.ReleaseStatusResponse, error) {
	n, err := callerOf(ctx).path(r.Name)
	if err != nil {
		return nil, err
	}
	s, response := a.Catalog.State(), new(pb.ReleaseStatusResponse)
	var ids []uint64
	var spreads []func(cells int) *pb.Spread
	for u := range s.Uploads() {
		if name.Path(u.Release) == n && u.IdleAt == nil {
			ids, spreads = append(ids, u.Id), append(spreads, func(cells int) *pb.Spread { return a.uploadSpread(u, cells) })
		}
	}
	response.Release, err = fsm.FindRelease(s, n)
	if err != nil && len(spreads) == 0 {
		return nil, err
	}
	versions := slices.Collect(s.Versions(n))
	versions = slices.DeleteFunc(versions, func(v *pb.Version) bool { return !catalog.Staged(v) })
	if live := s.Live(n); live != nil {
		versions = append(versions, live)
	}
	for _, v := range versions {
		ids, spreads = append(ids, v.Id), append(spreads, func(cells int) *pb.Spread { return a.versionSpread(v, cells) })
	}
	gridded := max(slices.Index(ids, r.GridOf), 0)
	for i, spread := range spreads {
		cells := 0
		if i == gridded {
			cells = min(int(r.GridCells), maxGridCells)
		}
		response.Spreads = append(response.Spreads, spread(cells))
	}
	response.ByCarrier, response.ByNode = a.fleet.Downloads.Of(string(n))
	return response, nil
}

func (c *coordinator) uploadSpread(u *pb.Upload, cells int) *pb.Spread {
	spread := c.fleet.Spread(uploadSubject(u), cells)
	spread.Release, spread.Complete = u.Release, false // it has yet to become a version
	return spread
}

func (c *coordinator) versionSpread(v *pb.Version, cells int) *pb.Spread {
	spread := c.fleet.Spread(versionSubject(v), cells)
	spread.Release, spread.Version, spread.Ready = v.Release, v.Number, spread.Complete
	return spread
}
