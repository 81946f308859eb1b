package coordinator

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"spate/coordinator/consensus"
	"spate/coordinator/fsm"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/datadir"
)

// Recover makes the stopped coordinator in dataDir the only one, after a
// majority has been lost for good. It gets a new admin token too. A recovery
// that was interrupted can be run again.
func Recover(dataDir string, log *slog.Logger) (err error) {
	if !datadir.Stamped(dataDir) {
		return fmt.Errorf("%s is not a coordinator's data directory", dataDir)
	}
	d, err := daemon.OpenData(dataDir, cluster.Coordinator, 0, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	notMember := fmt.Errorf("%s is not a member of a cluster: recover another coordinator, or restore a backup", dataDir)
	if !d.Identity.Enrolled() || d.Catalog.State().Removed(d.Identity.ID()) {
		return notMember
	}
	if err := restoring.check(d); err != nil {
		return err
	}
	if err := recovering.begin(d); err != nil {
		return err
	}
	// The first pass applies the log, and the second snapshots the new epoch.
	machine := fsm.Machine{Replica: d.Catalog}
	if err := consensus.Recover(d.Dir.Path(), d.Identity.ID(), machine); err != nil {
		return err
	}
	s, index := d.Catalog.Position()
	ca, err := authority(s)
	if err != nil || s.Removed(d.Identity.ID()) {
		return notMember
	}
	admin, err := writePendingToken(d, ca)
	if err != nil {
		return err
	}
	d.Catalog.Replace(fsm.NewEpoch(s, d.Identity.ID(), time.Now(), "recovered from one coordinator", adminRecord(admin)), index)
	if err := consensus.Recover(d.Dir.Path(), d.Identity.ID(), machine); err != nil {
		return err
	}
	return recovering.end(d)
}
