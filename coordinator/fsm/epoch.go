package fsm

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// A new epoch must start beyond every number that the lost history used, which
// it cannot see, and beyond those of other restores of the same backup. So it
// counts from the cluster's age, at rates that no cluster keeps up.
const (
	seqTick      = 100 * time.Microsecond
	seqHeadStart = 1_000_000_000

	versionTick      = 10 * time.Millisecond
	versionHeadStart = 1_000_000
)

// NewEpoch returns the catalog with which survivor carries on alone from s,
// when whatever came after s has been lost.
func NewEpoch(s *catalog.State, survivor cluster.MemberID, now time.Time, why string, admin *pb.Token) *catalog.State {
	age := max(now.Sub(s.Cluster().FoundedAt.AsTime()), 0)
	s = s.Apply(&pb.Change{Seq: max(uint64(s.Seq()), seqHeadStart+uint64(age/seqTick))})
	t := &txn{Edit: s.Edit(), cmd: &pb.Command{Time: timestamppb.New(now)}, now: now}
	for _, m := range t.Coordinators() {
		amend(t, m, func(m *pb.Member) { m.Removed, m.Leaving = cluster.MemberID(m.Id) != survivor, false })
	}
	for _, u := range slices.Collect(t.Uploads()) {
		t.Delete(u)
	}
	floor := versionHeadStart + uint64(age/versionTick)
	for _, v := range slices.Collect(t.AllVersions()) {
		floor = max(floor, v.Number)
		if v.Purged {
			t.reclaim(t.Version(name.Path(v.Release), cluster.Version(v.Number))) // v may have been amended since
		}
	}
	amend(t, t.Cluster(), func(c *pb.Cluster) {
		c.Epoch, c.VersionFloor = max(c.Epoch+1, uint64(now.UnixMilli())), max(c.VersionFloor, floor)
	})
	t.Put(admin)
	t.record(&pb.Event{Kind: pb.Event_RESTORE, Detail: why})
	return t.State
}
