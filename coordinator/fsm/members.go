package fsm

import (
	"cmp"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/proto/pb"
)

func (t *txn) found(f *pb.Found) error {
	if t.Cluster() != nil {
		return nil
	}
	t.Put(&pb.Cluster{Epoch: 1, FoundedAt: t.stamp(), LinkKey: f.LinkKey})
	t.Put(&pb.Authority{Ca: f.Ca})
	t.Put(f.Admin)
	return t.join(&pb.Join{Member: f.Founder})
}

func (t *txn) join(j *pb.Join) error {
	id := cluster.MemberID(j.Member.Id)
	if t.Removed(id) {
		return ErrRemoved
	}
	if t.Member(id) != nil {
		return nil
	}
	if old := t.Member(cluster.MemberID(j.Replaces)); old != nil {
		t.retire(old)
	}
	m := proto.CloneOf(j.Member)
	if m.Profile.Name == "" {
		m.Profile.Name = t.freeName(cmp.Or(m.Profile.Host, m.Role))
	}
	if err := t.checkName(m); err != nil {
		return err
	}
	t.Put(m)
	if cluster.Role(m.Role) == cluster.Node {
		amend(t, t.Cluster(), func(c *pb.Cluster) { c.HadNode = true })
	}
	t.record(&pb.Event{Kind: pb.Event_MEMBER_JOIN, Subject: m.Profile.Name, Detail: m.Role})
	return nil
}

// ErrRemoved is the answer to a member that has been removed.
var ErrRemoved = status.Error(codes.PermissionDenied, catalog.ErrRemoved.Error())

// retire makes way for the server that takes m's place, and its name.
func (t *txn) retire(m *pb.Member) {
	amend(t, m, func(m *pb.Member) {
		m.Profile.Name += "-replaced"
		if cluster.Role(m.Role) == cluster.Coordinator {
			m.Leaving = true
		} else {
			m.Removed = true
		}
	})
}

func (t *txn) freeName(base string) string {
	taken := map[string]bool{}
	for m := range t.Members() {
		taken[m.Profile.Name] = true
	}
	name := base
	for n := 2; taken[name]; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name
}

func (t *txn) checkName(m *pb.Member) error {
	if other := t.MemberNamed(m.Profile.Name); other != nil && other.Id != m.Id {
		return status.Errorf(codes.AlreadyExists, "the name %q belongs to the %s at %s: choose another --name, or remove that member with `spate member rm`",
			m.Profile.Name, other.Role, other.Profile.Address)
	}
	return nil
}

// setProfile follows what a running member says about itself. One that the
// catalog lost in a restore is taken back, in place of its own earlier self if
// its disk had been replaced.
func (t *txn) setProfile(said *pb.Member) error {
	m := t.Member(cluster.MemberID(said.Id))
	if m == nil {
		join := &pb.Join{Member: said}
		for old := range t.Members() {
			if SameServer(old, said) {
				join.Replaces = old.Id
			}
		}
		return t.join(join)
	}
	m = amend(t, m, func(m *pb.Member) { m.Profile = Profile(m, said.Profile) })
	return t.checkName(m)
}

// SameServer reports whether old may be what m was before its disk was wiped:
// it has the same role, address and name.
func SameServer(old, m *pb.Member) bool {
	sameName := old.Profile.Name == m.Profile.Name || m.Profile.Name == "" && old.Profile.Host == m.Profile.Host
	return old.Id != m.Id && old.Role == m.Role && !old.Leaving && old.Profile.Address == m.Profile.Address && sameName
}

// Profile is what m's profile becomes when it says said. A member without a
// name of its own keeps the one it was given.
func Profile(m *pb.Member, said *pb.Profile) *pb.Profile {
	p := proto.CloneOf(said)
	p.Name = cmp.Or(p.Name, m.GetProfile().GetName())
	return p
}

// NoMember is the answer to a name that no member has.
func NoMember(name string) error {
	return notFound("no member is named %q; `spate member ls` lists them", name)
}

func (t *txn) drain(r *pb.DrainRequest) error {
	m := t.MemberNamed(r.Name)
	if m == nil {
		return NoMember(r.Name)
	}
	amend(t, m, func(m *pb.Member) { m.Draining = r.Draining })
	kind := pb.Event_MEMBER_UNDRAIN
	if r.Draining {
		kind = pb.Event_MEMBER_DRAIN
	}
	t.record(&pb.Event{Kind: kind, Subject: m.Profile.Name})
	return nil
}

func (t *txn) leave(l *pb.Leave) error {
	m := t.Member(cluster.MemberID(l.Id))
	if m == nil {
		return NoMember(l.Id)
	}
	if l.Mark && !t.otherCoordinatorStays(m) {
		return refuse("%q is the last coordinator; join another one first", m.Profile.Name)
	}
	amend(t, m, func(m *pb.Member) { m.Leaving, m.Removed = l.Mark, !l.Mark })
	if l.Mark || !m.Leaving {
		t.record(&pb.Event{Kind: pb.Event_MEMBER_REMOVE, Subject: m.Profile.Name, Detail: m.Id})
	}
	return nil
}

func (t *txn) otherCoordinatorStays(m *pb.Member) bool {
	for _, other := range t.Coordinators() {
		if other.Id != m.Id && !other.Leaving {
			return true
		}
	}
	return false
}
