package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/client"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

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
