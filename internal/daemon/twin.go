package daemon

import (
	"context"
	"fmt"
	"time"

	"spate/internal/pki"
	"spate/internal/wire"
)

// twinWait is how long a starting daemon waits for its last address to answer.
const twinWait = 2 * time.Second

// checkNoTwin fails if a server with this identity still runs where the catalog
// last had it. Coordinators refuse a twin's sessions too, but by then a copied
// coordinator would have voted, or led a second cluster. It must be called
// before the cluster port is open, or the daemon would wait for itself.
func (d *Daemon) checkNoTwin() error {
	self := d.Catalog.State().Member(d.Identity.ID())
	if self == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), twinWait)
	defer cancel()
	conn, err := wire.Dial(ctx, self.Profile.Address, wire.GRPC, d.Identity.ClientConfig(pki.Peer{ID: d.Identity.ID()}))
	if err != nil {
		return nil //nolint:nilerr // nobody there has this identity
	}
	_ = conn.Close()
	return fmt.Errorf("data directory %s is a copy of that of %s, which is running at %s: start this server with an empty directory and a joining token",
		d.Dir.Path(), self.Profile.Name, self.Profile.Address)
}
