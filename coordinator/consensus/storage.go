package consensus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"spate/internal/atomicfile"
	"spate/internal/cluster"
)

const (
	logFile       = "raft.db"
	keptSnapshots = 2
	cachedEntries = 64
)

// storage is raft's state on disk.
type storage struct {
	db        *raftboltdb.BoltStore
	log       raft.LogStore // db behind a cache
	snapshots raft.SnapshotStore
}

func openStorage(dir string, logger hclog.Logger) (*storage, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, logger)
	if err != nil {
		return nil, err
	}
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(dir, logFile),
		BoltOptions:             &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
		MsgpackUseNewTimeFormat: true,
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", logFile, err)
	}
	log, err := raft.NewLogCache(cachedEntries, db)
	// bbolt syncs its file, but not the names that lead to it.
	if err = errors.Join(err, atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(filepath.Clean(dir)))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &storage{db: db, log: log, snapshots: snapshots}, nil
}

// found makes id the only voter of a new group, unless there is state already.
// raft.BootstrapCluster would take two writes, and a crash between them would
// leave state without a voter.
func (s *storage) found(id cluster.MemberID) error {
	exists, err := raft.HasExistingState(s.log, s.db, s.snapshots)
	if err != nil || exists {
		return err
	}
	return s.log.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(alone(id))})
}

func alone(id cluster.MemberID) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{Suffrage: raft.Voter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
}

// Recover makes the stopped member id the only voter, after a majority has been
// lost for good. Every entry in its log counts as committed. The fsm is given
// the last snapshot and the log, and its state then becomes the only snapshot.
func Recover(dir string, id cluster.MemberID, fsm raft.FSM) error {
	if _, err := os.Stat(filepath.Join(dir, logFile)); err != nil {
		return fmt.Errorf("there is no raft state to recover: %w", err)
	}
	conf := raftConfig(id)
	s, err := openStorage(dir, conf.Logger)
	if err == nil {
		_, offline := raft.NewInmemTransport(raft.ServerAddress(id))
		err = errors.Join(raft.RecoverCluster(conf, fsm, s.log, s.db, s.snapshots, offline, alone(id)), s.db.Close())
	}
	if err != nil {
		return fmt.Errorf("recover raft in %s: %w", dir, err)
	}
	return nil
}

// Seed starts a new group in dir whose only voter is id and whose first
// snapshot, at index 1, is the state that fsm has.
func Seed(dir string, id cluster.MemberID, fsm raft.FSM) error {
	s, err := openStorage(dir, raftConfig(id).Logger)
	if err == nil {
		err = errors.Join(s.found(id), s.db.Close())
	}
	if err != nil {
		return fmt.Errorf("start raft in %s: %w", dir, err)
	}
	return Recover(dir, id, fsm)
}
