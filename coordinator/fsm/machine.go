package fsm

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"spate/internal/catalog"
	"spate/proto/pb"
)

// Machine is the raft state machine over a replica. The replica is saved with
// the index of its last entry, so what raft replays at a restart is skipped,
// and a coordinator that restarts without a quorum still has its catalog.
type Machine struct{ Replica *catalog.Replica }

// Apply returns a Result.
func (m Machine) Apply(entry *raft.Log) any {
	s, applied := m.Replica.Position()
	if entry.Index <= applied {
		return Result{}
	}
	cmd := new(pb.Command)
	if err := proto.Unmarshal(entry.Data, cmd); err != nil || cmd.Op == nil {
		// Skipping it would let this coordinator's catalog differ from the others'.
		panic(fmt.Sprintf("raft entry %d is damaged or comes from a newer version of Spate: %v", entry.Index, err))
	}
	change, result := Decide(s, cmd)
	if change != nil {
		m.Replica.Apply(change, entry.Index)
	}
	return result
}

// BeginReplay hides a catalog that starts empty until it has caught up.
func (m Machine) BeginReplay() { m.Replica.Withhold() }

// EndReplay undoes BeginReplay.
func (m Machine) EndReplay() { m.Replica.Reveal() }

// Snapshot costs nothing until it is persisted: a state is immutable.
func (m Machine) Snapshot() (raft.FSMSnapshot, error) {
	s, index := m.Replica.Position()
	return snapshot{s, index}, nil
}

// Restore takes a snapshot that is ahead of the replica.
func (m Machine) Restore(r io.ReadCloser) error {
	defer r.Close()
	s, index, err := ReadState(bufio.NewReader(r))
	if _, applied := m.Replica.Position(); err == nil && index > applied {
		m.Replica.Replace(s, index)
	}
	return err
}

type snapshot struct {
	state *catalog.State
	index uint64
}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := WriteState(sink, s.state, s.index); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}

// WriteState writes a catalog as length-prefixed pages.
func WriteState(w io.Writer, s *catalog.State, raftIndex uint64) error {
	for page := range s.Pages(catalog.Everything) {
		page.RaftIndex = raftIndex
		if _, err := protodelim.MarshalTo(w, page); err != nil {
			return fmt.Errorf("write catalog: %w", err)
		}
	}
	return nil
}

// ReadState reads what WriteState wrote.
func ReadState(r protodelim.Reader) (s *catalog.State, raftIndex uint64, err error) {
	s, last, err := catalog.FromPages(func() (*pb.Page, error) {
		page := new(pb.Page)
		return page, protodelim.UnmarshalFrom(r, page)
	})
	return s, last.GetRaftIndex(), err
}
