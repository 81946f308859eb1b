package catalog

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"spate/proto/pb"
)

// Edit gathers one change. Its State shows the change so far.
type Edit struct {
	*State
	change *pb.Change
}

// Edit starts the change that follows s.
func (s *State) Edit() *Edit {
	change := &pb.Change{Seq: uint64(s.seq) + 1}
	return &Edit{State: s.Apply(change), change: change}
}

// Put stores a record's message, such as a *pb.Release, which must not be
// modified afterwards.
func (e *Edit) Put(m proto.Message) {
	r := Wrap(m)
	e.put(r)
	e.change.Put = append(e.change.Put, r)
}

// Delete removes the record that has m's key.
func (e *Edit) Delete(m proto.Message) {
	r := Wrap(m)
	e.delete(r)
	e.change.Delete = append(e.change.Delete, r)
}

// Change returns what has been done, or nil if nothing has.
func (e *Edit) Change() *pb.Change {
	// A change deletes first, so a put that was overtaken must not be in it.
	current := e.change.Put[:0]
	for _, r := range e.change.Put {
		if e.get(keyOf(r)) == r {
			current = append(current, r)
		}
	}
	e.change.Put = current
	if len(current)+len(e.change.Delete) == 0 {
		return nil
	}
	return e.change
}

// Wrap makes a record of one of the messages that a record can hold.
func Wrap(m proto.Message) *pb.Record {
	if r, ok := m.(*pb.Record); ok {
		return r
	}
	r := new(pb.Record)
	fields := r.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); f.Message() == m.ProtoReflect().Descriptor() {
			r.ProtoReflect().Set(f, protoreflect.ValueOfMessage(m.ProtoReflect()))
			return r
		}
	}
	panic("catalog: not a record: " + m.ProtoReflect().Descriptor().FullName())
}
