package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/atomicfile"
	"spate/internal/catalog"
	"spate/internal/client"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

// seedFile lists the coordinators apart from the catalog, so that a member
// whose catalog is damaged can still find one.
const seedFile = "coordinators"

// Seeds lists where a coordinator may be: where the catalog last had them, and
// the addresses in the joining token.
func (d *Daemon) Seeds() []string {
	saved, _ := os.ReadFile(d.Dir.Path(seedFile))
	seeds := strings.Fields(string(saved))
	if t, err := token.Parse(d.Join); err == nil {
		seeds = append(seeds, slices.DeleteFunc(t.Addresses, func(a string) bool { return slices.Contains(seeds, a) })...)
	}
	return seeds
}

func (d *Daemon) saveSeeds(addresses []string) error {
	return atomicfile.Write(d.Dir.Path(seedFile), []byte(strings.Join(addresses, "\n")+"\n"))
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

// Enrol joins the cluster, unless this data directory already has. It waits
// for a cluster that does not answer, and fails for one that refuses.
func (d *Daemon) Enrol(ctx context.Context) error {
	t, err := token.Parse(d.Join)
	if d.Identity.Enrolled() {
		if err == nil && t.CA != d.Identity.Fingerprint() {
			d.Log.Warn("ignoring --join: the token is for another cluster than this data directory's; to move, start with an empty directory")
		}
		return nil
	}
	if d.Join == "" {
		return errors.New("a first start needs --join TOKEN; make one with `spate token create --role " + string(d.role) + "`")
	}
	if err != nil {
		return fmt.Errorf("--join: %w", err)
	}
	c := client.New(t)
	defer c.Close()
	request := &pb.JoinRequest{Member: &pb.Member{
		Id: string(d.Identity.ID()), Role: string(d.role), Profile: d.Profile, PublicKey: d.Identity.PublicKey(),
	}}
	for {
		enrolment, err := c.Membership.Join(ctx, request)
		if err == nil {
			return errors.Join(d.saveSeeds(enrolment.Addresses), d.Identity.Install(enrolment.Certificate, enrolment.CaCertificate))
		}
		if status.Code(err) != codes.Unavailable {
			return fmt.Errorf("cannot join: %w", err)
		}
		d.Log.Warn("cannot join yet; trying again", "err", err)
		if err := wire.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}
