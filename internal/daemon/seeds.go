package daemon

import (
	"encoding/json"
	"os"
	"slices"

	"spate/internal/atomicfile"
	"spate/internal/catalog"
	"spate/internal/token"
	"spate/proto/pb"
)

// seedFile lists the coordinators apart from the catalog, so that a member
// whose catalog is damaged can still find one.
const (
	seedFile   = "coordinators.json"
	seedFormat = 1
)

type savedSeeds struct {
	Format    int      `json:"format"`
	Addresses []string `json:"addresses"`
}

// Seeds lists where a coordinator may be: where the catalog last had them, and
// the addresses in the joining token.
func (d *Daemon) Seeds() (seeds []string) {
	var saved savedSeeds
	if data, _ := os.ReadFile(d.Dir.Path(seedFile)); json.Unmarshal(data, &saved) == nil && saved.Format == seedFormat {
		seeds = saved.Addresses
	}
	if t, err := token.Parse(d.Join); err == nil {
		seeds = append(seeds, slices.DeleteFunc(t.Addresses, func(a string) bool { return slices.Contains(seeds, a) })...)
	}
	return seeds
}

func (d *Daemon) saveSeeds(addresses []string) error {
	data, err := json.Marshal(savedSeeds{seedFormat, addresses})
	if err != nil {
		return err
	}
	return atomicfile.Write(d.Dir.Path(seedFile), append(data, '\n'))
}

func (d *Daemon) noteCoordinators(old, next *catalog.State, change *pb.Change) {
	isMember := func(r *pb.Record) bool { return r.GetMember() != nil }
	if !slices.ContainsFunc(change.Put, isMember) || slices.Equal(old.Addresses(), next.Addresses()) {
		return
	}
	if err := d.saveSeeds(next.Addresses()); err != nil {
		d.Log.Warn("cannot save the coordinators' addresses", "err", err)
	}
}
