package coordinator

import (
	"context"
	"sort"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/coordinator/fsm"
	"spate/internal/catalog"
	"spate/internal/name"
	"spate/proto/pb"
)

const pageSize = 1000

func (a publisherAPI) List(ctx context.Context, r *pb.ListRequest) (*pb.ListResponse, error) {
	who, s := callerOf(ctx), a.Catalog.State()
	path, err := name.ParsePrefix(r.Prefix)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	prefix := strings.TrimPrefix(r.Prefix, "/")
	if !strings.HasPrefix(string(who.prefix())+"/", prefix) {
		if err := who.may(path); err != nil {
			return nil, err
		}
	}
	limit := int(r.Limit)
	if limit <= 0 || limit > pageSize {
		limit = pageSize
	}
	response := &pb.ListResponse{BaseUrl: a.baseURL()}
	// One more than a page is gathered, to learn whether there is a next.
	if target, ok := s.Resolve(path, 0, time.Now()); ok && target.Version.Content.Tree && who.may(path) == nil {
		if response.Entries, err = a.listFiles(ctx, target, r.After, limit+1); err != nil {
			return nil, err
		}
	} else {
		response.Entries = listReleases(s, max(prefix, string(who.prefix())), who.prefix(), r.After, limit+1)
	}
	if len(response.Entries) > limit {
		response.Entries = response.Entries[:limit]
		response.Next = response.Entries[limit-1].Name
	}
	return response, nil
}

func listReleases(s *catalog.State, prefix string, within name.Path, after string, limit int) (entries []*pb.ListEntry) {
	now := time.Now()
	for release := range s.Releases(prefix, after+"\x00") {
		n := name.Path(release.Name)
		v := shownVersion(s, n, now)
		if v == nil || !n.Within(within) {
			continue
		}
		e := listEntry(release, v)
		e.Name, e.Tree, e.Files, e.Size, e.Sha256 = release.Name, v.Content.Tree, v.Content.Files, v.Content.Size, v.Content.Sha256
		if entries = append(entries, e); len(entries) == limit {
			break
		}
	}
	return entries
}

// shownVersion is the live version, or else the newest staged one.
func shownVersion(s *catalog.State, release name.Path, now time.Time) *pb.Version {
	if live := s.Live(release); catalog.Visible(live, now) {
		return live
	}
	for v := range s.Versions(release) {
		if catalog.Staged(v) && catalog.Visible(v, now) {
			return v
		}
	}
	return nil
}

func listEntry(release *pb.Release, v *pb.Version) *pb.ListEntry {
	return &pb.ListEntry{Version: v.Number, Live: release.Live == v.Number, Private: release.Private, Modified: v.CreatedAt}
}

func (a publisherAPI) listFiles(ctx context.Context, target catalog.Target, after string, limit int) (entries []*pb.ListEntry, err error) {
	m, err := a.Content.Manifest(ctx, target.Version)
	if err != nil {
		return nil, err
	}
	release, files := name.Path(target.Release.Name), m.Under(target.Path)
	files = files[sort.Search(len(files), func(i int) bool { return string(release.Join(files[i].Path)) > after }):]
	for _, f := range files[:min(len(files), limit)] {
		e := listEntry(target.Release, target.Version)
		e.Name, e.Files, e.Size, e.Sha256 = string(release.Join(f.Path)), 1, f.Size, f.SHA256[:]
		entries = append(entries, e)
	}
	return entries, nil
}

func (a publisherAPI) Versions(ctx context.Context, r *pb.VersionsRequest) (*pb.VersionsResponse, error) {
	n, err := callerOf(ctx).path(r.Name)
	if err != nil {
		return nil, err
	}
	s, response := a.Catalog.State(), new(pb.VersionsResponse)
	if response.Release, err = fsm.FindRelease(s, n); err != nil {
		return nil, err
	}
	for v := range s.Versions(n) {
		if v.Purged || r.Before != 0 && v.Number >= r.Before {
			continue
		}
		if len(response.Versions) == pageSize {
			response.Next = response.Versions[pageSize-1].Number
			break
		}
		response.Versions = append(response.Versions, summary(v))
	}
	return response, nil
}

func (a publisherAPI) Whoami(ctx context.Context, _ *emptypb.Empty) (*pb.WhoamiResponse, error) {
	return &pb.WhoamiResponse{Token: withoutHash(callerOf(ctx).token), Addresses: a.Catalog.State().Addresses(), BaseUrl: a.baseURL()}, nil
}
