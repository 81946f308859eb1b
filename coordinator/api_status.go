package coordinator

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// shownInStatus bounds each list in the cluster's status.
const shownInStatus = 20

func (a adminAPI) Status(context.Context, *emptypb.Empty) (*pb.StatusResponse, error) {
	s := a.Catalog.State()
	response := &pb.StatusResponse{Cursor: s.Cursor(), BaseUrl: a.baseURL()}
	response.Members, response.Idcs = a.fleet.Status()
	a.describeRaft(response)
	slices.SortFunc(response.Members, func(x, y *pb.MemberStatus) int {
		p, q := x.Member.Profile, y.Member.Profile
		return cmp.Or(cmp.Compare(p.Idc, q.Idc), cmp.Compare(p.Name, q.Name))
	})
	for u := range s.Uploads() {
		if u.IdleAt == nil && u.Release != "" && len(response.Spreads) < shownInStatus {
			response.Spreads = append(response.Spreads, a.uploadSpread(u, 0))
		}
	}
	unfinished := a.fleet.Unfinished()
	for v := range s.AllVersions() {
		live := v.LiveAt != nil && v.RetiredAt == nil
		if live {
			response.Releases++
			response.LiveBytes += v.Content.Size
		}
		if (live || catalog.Staged(v)) && len(response.Spreads) < shownInStatus && unfinished(versionSubject(v)) {
			response.Spreads = append(response.Spreads, a.versionSpread(v, 0))
		}
	}
	response.ByCarrier, _ = a.fleet.Downloads.Of("")
	response.ByCarrier = response.ByCarrier[:min(len(response.ByCarrier), shownInStatus)]
	response.ByRelease = a.fleet.Downloads.ByRelease()
	response.ByRelease = response.ByRelease[:min(len(response.ByRelease), shownInStatus)]
	return response, nil
}

// describeRaft adds who leads and votes, and how many more may fail.
func (a adminAPI) describeRaft(response *pb.StatusResponse) {
	leader, _ := a.raft.Leader()
	voters := a.voters()
	response.SpareCoordinators = -int32(majority(voters))
	for _, m := range response.Members {
		id := cluster.MemberID(m.Member.Id)
		if cluster.Role(m.Member.Role) != cluster.Coordinator {
			continue
		}
		m.Leader, m.Voter = id == leader, slices.Contains(voters, id)
		if m.Leader {
			response.Leader = m.Member.Profile.Name
		}
		if m.Voter && m.Up {
			response.SpareCoordinators++
		}
		switch {
		case m.Member.Leaving:
			m.Trouble = "being removed, once a majority of the others hold everything"
		case !m.Voter && m.Trouble == "":
			m.Trouble = "catching up before it votes"
		}
	}
}

func (a adminAPI) Where(ctx context.Context, r *pb.WhereRequest) (*pb.WhereResponse, error) {
	ip, err := netip.ParseAddr(r.Ip)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "%q is not an IP address", r.Ip)
	}
	if r.Path == "" {
		return a.scheduler.Where(ip, nil, nil, time.Now()), nil
	}
	path, err := name.Parse(r.Path)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	found, err := a.locate(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	return a.scheduler.Where(ip, &found.Target, found.file, time.Now()), nil
}
