package catalog

import (
	"errors"
	"iter"
	"math"
	"strings"

	"spate/internal/chunk"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// ErrRemoved is what a member learns when it has been removed.
var ErrRemoved = errors.New("this server was removed from the cluster; to join again, start it with an empty data directory and a new token")

// The lookups below return nil for a record that is not there.

// Cluster is nil until the cluster has been founded.
func (s *State) Cluster() *pb.Cluster { return s.get(key{table: tableCluster}).GetCluster() }

// Authority is the cluster's CA. Only coordinators have it.
func (s *State) Authority() *pb.Authority { return s.get(key{table: tableAuthority}).GetAuthority() }

// Member finds a coordinator or a node that has not been removed.
func (s *State) Member(id cluster.MemberID) *pb.Member {
	if m := s.get(key{table: tableMember, name: string(id)}).GetMember(); !m.GetRemoved() {
		return m
	}
	return nil
}

// Removed reports whether id was a member and is no longer. A member that this
// copy of the catalog has not heard of yet is not removed.
func (s *State) Removed(id cluster.MemberID) bool {
	return s.get(key{table: tableMember, name: string(id)}).GetMember().GetRemoved()
}

// Members yields coordinators and nodes, in order of ID.
func (s *State) Members() iter.Seq[*pb.Member] {
	return func(yield func(*pb.Member) bool) {
		for m := range scan(s, key{table: tableMember}, (*pb.Record).GetMember) {
			if !m.Removed && !yield(m) {
				return
			}
		}
	}
}

// MemberNamed finds a member by its name or its ID.
func (s *State) MemberNamed(n string) *pb.Member {
	for m := range s.Members() {
		if m.Profile.GetName() == n || m.Id == n {
			return m
		}
	}
	return nil
}

// Addresses lists the coordinators' cluster ports.
func (s *State) Addresses() (list []string) {
	for _, m := range s.Coordinators() {
		list = append(list, m.Profile.GetAddress())
	}
	return list
}

// Coordinators lists the members that are coordinators.
func (s *State) Coordinators() (list []*pb.Member) {
	for m := range s.Members() {
		if cluster.Role(m.Role) == cluster.Coordinator {
			list = append(list, m)
		}
	}
	return list
}

// Token finds a token by its ID.
func (s *State) Token(id string) *pb.Token { return s.get(key{table: tableToken, name: id}).GetToken() }

// Tokens yields every token, revoked and expired ones too.
func (s *State) Tokens() iter.Seq[*pb.Token] {
	return scan(s, key{table: tableToken}, (*pb.Record).GetToken)
}

// Routes yields the open routes.
func (s *State) Routes() iter.Seq[*pb.Route] {
	return scan(s, key{table: tableRoute}, (*pb.Record).GetRoute)
}

// HasRoute reports whether IDC to may fetch from IDC from.
func (s *State) HasRoute(from, to cluster.IDC) bool {
	return s.get(key{table: tableRoute, name: string(from + "\x00" + to)}) != nil
}

// Release finds a release, even one that has no versions left.
func (s *State) Release(n name.Path) *pb.Release {
	return s.get(key{table: tableRelease, name: string(n)}).GetRelease()
}

// Releases yields the releases whose names start with prefix and are not
// before from, in order.
func (s *State) Releases(prefix, from string) iter.Seq[*pb.Release] {
	return func(yield func(*pb.Release) bool) {
		for r := range scan(s, key{table: tableRelease, name: max(prefix, from)}, (*pb.Record).GetRelease) {
			if !strings.HasPrefix(r.Name, prefix) || !yield(r) {
				return
			}
		}
	}
}

// ReleasesBefore yields the releases whose names start with prefix and are
// before from, last first.
func (s *State) ReleasesBefore(prefix, from string) iter.Seq[*pb.Release] {
	return func(yield func(*pb.Release) bool) {
		s.tree.Descend(entry{key: key{table: tableRelease, name: from}}, func(e entry) bool {
			return e.key.table == tableRelease && strings.HasPrefix(e.key.name, prefix) &&
				(e.key.name == from || yield(e.record.GetRelease()))
		})
	}
}

// Version finds a version, even a removed one.
func (s *State) Version(release name.Path, n cluster.Version) *pb.Version {
	return s.get(key{table: tableVersion, name: string(release), number: uint64(n)}).GetVersion()
}

// Live finds the live version of a release.
func (s *State) Live(release name.Path) *pb.Version {
	return s.Version(release, cluster.Version(s.Release(release).GetLive()))
}

// Versions yields a release's versions, newest first.
func (s *State) Versions(release name.Path) iter.Seq[*pb.Version] {
	return func(yield func(*pb.Version) bool) {
		last := key{table: tableVersion, name: string(release), number: math.MaxUint64}
		s.tree.Descend(entry{key: last}, func(e entry) bool {
			return e.key.table == tableVersion && e.key.name == last.name && yield(e.record.GetVersion())
		})
	}
}

// AllVersions yields the versions of every release, by name and then number.
func (s *State) AllVersions() iter.Seq[*pb.Version] {
	return scan(s, key{table: tableVersion}, (*pb.Record).GetVersion)
}

// Upload finds an upload.
func (s *State) Upload(id cluster.ContentID) *pb.Upload {
	return s.get(key{table: tableUpload, number: uint64(id)}).GetUpload()
}

// Uploads yields the uploads, oldest first.
func (s *State) Uploads() iter.Seq[*pb.Upload] {
	return scan(s, key{table: tableUpload}, (*pb.Record).GetUpload)
}

// UploadChunks lists the chunks that an upload has brought.
func (s *State) UploadChunks(id cluster.ContentID) (refs []chunk.Ref) {
	for c := range scan(s, key{table: tableUploadChunk, owner: uint64(id)}, (*pb.Record).GetUploadChunk) {
		refs = append(refs, Refs(c.Ref)...)
	}
	return refs
}

// HasChunks reports whether an upload has brought any chunk.
func (s *State) HasChunks(id cluster.ContentID) bool {
	for range scan(s, key{table: tableUploadChunk, owner: uint64(id)}, (*pb.Record).GetUploadChunk) {
		return true
	}
	return false
}

// Refs decodes a chunk list from a record. The state machine admits only lists
// that decode.
func Refs(encoded []byte) []chunk.Ref {
	refs, _ := chunk.DecodeRefs(encoded)
	return refs
}

// IPSource finds an import into the IP library.
func (s *State) IPSource(n string) *pb.IPSource {
	return s.get(key{table: tableIPSource, name: n}).GetIpSource()
}

// IPSources yields the imports, in order of name.
func (s *State) IPSources() iter.Seq[*pb.IPSource] {
	return scan(s, key{table: tableIPSource}, (*pb.Record).GetIpSource)
}

// Events yields the kept events that came after seq, in order.
func (s *State) Events(after cluster.Seq) iter.Seq[*pb.Event] {
	return scan(s, key{table: tableEvent, number: uint64(after) + 1}, (*pb.Record).GetEvent)
}

// Outcome finds the event that a request key caused.
func (s *State) Outcome(requestKey string) *pb.Event {
	return s.get(key{table: tableOutcome, name: requestKey}).GetOutcome()
}
