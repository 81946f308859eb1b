package catalog

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/proto"

	"spate/internal/boltfile"
	"spate/internal/cluster"
	"spate/proto/pb"
)

const (
	recordBucket   boltfile.Bucket = "records"
	positionBucket boltfile.Bucket = "position"
)

var positionKey = []byte("at")

// position says which catalog the records on disk add up to.
type position struct {
	Seq, RaftIndex, Records uint64
}

func load(tx boltfile.Tx) (*State, position, error) {
	var at position
	stored, err := tx.Get(positionBucket, positionKey)
	if stored != nil {
		_, err = binary.Decode(stored, binary.BigEndian, &at)
	}
	if err != nil {
		return nil, at, err
	}
	s := New(cluster.Seq(at.Seq))
	err = tx.Each(recordBucket, func(_, value []byte) error {
		r := new(pb.Record)
		if err := proto.Unmarshal(value, r); err != nil {
			return err
		}
		s.put(r)
		return nil
	})
	if err == nil && uint64(s.tree.Len()) != at.Records {
		err = errors.New("records are missing")
	}
	return s, at, err
}

// save brings the given keys on disk up to date with s.
func save(tx boltfile.Tx, s *State, raftIndex uint64, keys []key) error {
	for _, k := range keys {
		if err := saveRecord(tx, k, s.get(k)); err != nil {
			return err
		}
	}
	at, err := binary.Append(nil, binary.BigEndian, position{uint64(s.seq), raftIndex, uint64(s.tree.Len())})
	if err != nil {
		return err
	}
	return tx.Put(positionBucket, positionKey, at)
}

func saveRecord(tx boltfile.Tx, k key, r *pb.Record) error {
	if r == nil {
		return tx.Delete(recordBucket, k.bytes())
	}
	value, err := proto.Marshal(r)
	if err != nil {
		return err
	}
	return tx.Put(recordBucket, k.bytes(), value)
}
