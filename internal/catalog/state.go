// Package catalog is the cluster's small facts as every server sees them:
// releases, versions, uploads, members, tokens and settings. The rules for
// changing them are in coordinator/fsm.
package catalog

import (
	"iter"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"spate/internal/cluster"
	"spate/proto/pb"
)

type entry struct {
	key    key
	record *pb.Record
}

// State is the catalog at one moment. It is immutable, and so are its records,
// so any goroutine may read it without a lock. Only one goroutine at a time may
// derive a new state from it, with Apply or Edit.
type State struct {
	seq  cluster.Seq
	tree *btree.BTreeG[entry]
}

// New returns a state that has the given records.
func New(seq cluster.Seq, records ...*pb.Record) *State {
	less := func(a, b entry) bool { return a.key.compare(b.key) < 0 }
	s := &State{seq: seq, tree: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})}
	for _, r := range records {
		s.put(r)
	}
	return s
}

// Seq counts the changes that led to s.
func (s *State) Seq() cluster.Seq { return s.seq }

// Cursor is the place of s in the catalog's history.
func (s *State) Cursor() *pb.Cursor {
	return &pb.Cursor{Epoch: s.Cluster().GetEpoch(), Seq: uint64(s.seq), Landmark: s.Cluster().GetLandmark()}
}

// Descends reports whether s is known to have come from the catalog at an
// earlier cursor. It needs the events, which only coordinators have.
func (s *State) Descends(from *pb.Cursor) bool {
	if from.Epoch != s.Cluster().GetEpoch() {
		return false
	}
	mark := from.Landmark
	return mark == nil || proto.Equal(mark.Time, s.get(key{table: tableEvent, number: mark.Seq}).GetEvent().GetTime())
}

// Apply returns the state after c.
func (s *State) Apply(c *pb.Change) *State {
	next := &State{seq: cluster.Seq(c.Seq), tree: s.tree.Copy()}
	for _, r := range c.Delete {
		next.delete(r)
	}
	for _, r := range c.Put {
		next.put(r)
	}
	return next
}

// Records yields every record.
func (s *State) Records() iter.Seq[*pb.Record] {
	return func(yield func(*pb.Record) bool) {
		s.tree.Scan(func(e entry) bool { return yield(e.record) })
	}
}

// Diff returns the change that turns s into to.
func (s *State) Diff(to *State) *pb.Change {
	c := &pb.Change{Seq: uint64(to.seq)}
	s.tree.Scan(func(e entry) bool {
		if to.get(e.key) == nil {
			c.Delete = append(c.Delete, e.record)
		}
		return true
	})
	to.tree.Scan(func(e entry) bool {
		// Deleting an upload takes all its chunks with it.
		orphan := e.key.table == tableUploadChunk && to.Upload(cluster.ContentID(e.key.owner)) == nil
		if old := s.get(e.key); old == nil || !proto.Equal(old, e.record) || orphan {
			c.Put = append(c.Put, e.record)
		}
		return true
	})
	return c
}

func (s *State) put(r *pb.Record) { s.tree.Set(entry{keyOf(r), r}) }

func (s *State) delete(r *pb.Record) {
	for _, k := range s.doomed(r) {
		s.tree.Delete(entry{key: k})
	}
}

// doomed lists the keys that go when r is deleted.
func (s *State) doomed(r *pb.Record) []key {
	keys := []key{keyOf(r)}
	if u := r.GetUpload(); u != nil {
		for c := range scan(s, key{table: tableUploadChunk, owner: u.Id}, func(r *pb.Record) *pb.Record { return r }) {
			keys = append(keys, keyOf(c))
		}
	}
	return keys
}

func (s *State) get(k key) *pb.Record {
	e, _ := s.tree.Get(entry{key: k})
	return e.record
}

// scan yields the records of one table and owner, starting at from.
func scan[T any](s *State, from key, field func(*pb.Record) *T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		s.tree.Ascend(entry{key: from}, func(e entry) bool {
			return e.key.table == from.table && e.key.owner == from.owner && yield(field(e.record))
		})
	}
}
