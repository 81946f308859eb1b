package uplink

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"spate/internal/notify"
	"spate/internal/wire"
	"spate/proto/pb"
)

// twinPatience outlasts the session of a process that died without closing it.
// A member still refused after that has a living twin.
const twinPatience = 8 * time.Second

var errRenewed = errors.New("certificate renewed")

type session struct {
	address string
	conn    *grpc.ClientConn
	wake    notify.Flag
	// Guarded by Uplink.mu.
	pending  *pb.Report
	answered bool
}

// keep holds a session with the coordinator at address until ctx ends.
func (u *Uplink) keep(ctx context.Context, address string) error {
	var refusedSince time.Time
	var lastTrouble string
	for attempt := 0; ; attempt++ {
		began := time.Now()
		err := u.converse(ctx, address)
		if ctx.Err() != nil {
			return nil
		}
		why := status.Convert(err)
		if why.Code() != codes.AlreadyExists {
			refusedSince = time.Time{}
		} else if refusedSince.IsZero() {
			refusedSince = began
		}
		if why.Code() == codes.PermissionDenied || !refusedSince.IsZero() && time.Since(refusedSince) > twinPatience {
			return errors.New(why.Message())
		}
		if time.Since(began) > time.Second {
			attempt, lastTrouble = 0, ""
		}
		if !errors.Is(err, errRenewed) && why.Message() != lastTrouble {
			lastTrouble = why.Message()
			u.cfg.Log.Warn("no session with a coordinator; trying again", "address", address, "err", lastTrouble)
		}
		// Redirects wait for this, so the pause stays short.
		if wire.Sleep(ctx, wire.Backoff(min(attempt, 4))) != nil {
			return nil
		}
	}
}

func (u *Uplink) converse(ctx context.Context, address string) error {
	conn, err := u.Dial(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if u.Renew(ctx, conn) {
		return errRenewed // the connection was made with the old certificate
	}
	group, ctx := errgroup.WithContext(ctx)
	stream, err := pb.NewMembershipClient(conn).Session(ctx)
	if err != nil {
		return err
	}
	s, end := u.begin(address, conn)
	defer end()
	group.Go(func() error { return u.report(ctx, s, stream) })
	group.Go(func() error {
		for {
			directive, err := stream.Recv()
			if err != nil {
				return err
			}
			if u.heed(s, directive) && len(directive.Orders) > 0 {
				u.cfg.Orders(directive.Orders)
			}
		}
	})
	return group.Wait()
}

// Renew gets a new certificate over conn if one is due, and reports whether it
// did.
func (u *Uplink) Renew(ctx context.Context, conn *grpc.ClientConn) bool {
	if !u.cfg.Identity.NeedsRenewal(time.Now()) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	enrolment, err := pb.NewMembershipClient(conn).Renew(ctx, &pb.RenewRequest{})
	if err == nil {
		err = u.cfg.Identity.Install(enrolment.Certificate, enrolment.CaCertificate)
	}
	if err != nil {
		u.cfg.Log.Warn("cannot renew the certificate", "err", err)
		return false
	}
	u.cfg.Log.Info("renewed the certificate")
	return !u.cfg.Identity.NeedsRenewal(time.Now()) // or clocks differ, and this would never end
}

func (u *Uplink) begin(address string, conn *grpc.ClientConn) (s *session, end func()) {
	s = &session{address: address, conn: conn, wake: notify.NewFlag(), pending: new(pb.Report)}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sessions[s] = struct{}{}
	return s, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.sessions, s)
		if u.leader == s {
			u.leader = nil
		}
		u.changed.Send()
	}
}

func (u *Uplink) take(s *session) *pb.Report {
	u.mu.Lock()
	defer u.mu.Unlock()
	r := s.pending
	s.pending = new(pb.Report)
	return r
}

// report sends news as soon as there is any. What happens while one report is
// being sent goes into the next.
func (u *Uplink) report(ctx context.Context, s *session, stream pb.Membership_SessionClient) error {
	watcher := u.cfg.Inventory.Watch()
	defer watcher.Close()
	renewal := time.NewTimer(u.cfg.Identity.NextRenewalCheck(time.Now()))
	defer renewal.Stop()
	r := &pb.Report{Hello: &pb.Hello{Profile: u.cfg.Profile, Instance: u.instance}}
	u.cfg.Fill(r)
	for told := new(pb.Report); ; r = u.take(s) {
		catalogChanged, inventoryChanged := u.cfg.Catalog.Changed(), u.cfg.Inventory.Changed()
		all := watcher.Fill(r)
		r.Ready = all || told.Ready
		if !proto.Equal(r, told) {
			if err := stream.Send(r); errors.Is(err, io.EOF) {
				return nil // Recv has the reason
			} else if err != nil {
				return err
			}
			told = &pb.Report{Ready: r.Ready, Cursor: r.Cursor}
		}
		if !all {
			continue
		}
		select {
		case <-ctx.Done():
			return nil
		case <-renewal.C:
			if u.Renew(ctx, s.conn) {
				return errRenewed
			}
			renewal.Reset(u.cfg.Identity.NextRenewalCheck(time.Now()))
		case <-s.wake:
		case <-catalogChanged:
		case <-inventoryChanged:
		}
	}
}
