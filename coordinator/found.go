package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/atomicfile"
	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/daemon"
	"spate/internal/pki"
	"spate/internal/token"
	"spate/internal/wire"
	"spate/proto/pb"
)

// A founder keeps its secrets in the two pending files until raft has them, so
// that a founding that is interrupted at any point can go on.
const (
	pendingCAFile    = "ca.pending"
	pendingTokenFile = "admin.token.pending"
	adminTokenFile   = "admin.token"
)

const raftLogFile = "raft.db"

// enrol gives the coordinator a certificate, and reports whether it is to
// found the cluster.
func (c *coordinator) enrol(ctx context.Context) (founding bool, err error) {
	if err := errors.Join(restoring.check(c.Data), recovering.check(c.Data)); err != nil {
		return false, err
	}
	// Without its log it would vote, as its old self, for a leader that lacks
	// what it once acknowledged.
	if _, index := c.Catalog.Position(); index > 0 {
		if _, err := os.Stat(c.Dir.Path(raftLogFile)); errors.Is(err, fs.ErrNotExist) {
			return false, fmt.Errorf("%s has lost its %s: empty it and join again, or restore a backup", c.Dir.Path(), raftLogFile)
		}
	}
	if !c.Identity.Enrolled() && c.Join == "" {
		if err := c.prepareFounding(); err != nil {
			return false, fmt.Errorf("found a cluster: %w", err)
		}
	}
	if err := c.Enrol(ctx); err != nil {
		return false, err
	}
	ca, err := c.pendingCA()
	return ca != nil && ca.Fingerprint() == c.Identity.Fingerprint(), errors.Join(err, c.renew())
}

func (c *coordinator) prepareFounding() error {
	ca, err := pki.NewCA(time.Now())
	if err != nil {
		return err
	}
	if _, err := writePendingToken(c.Data, ca); err != nil {
		return err
	}
	if err := atomicfile.Write(c.Dir.Path(pendingCAFile), ca.Marshal()); err != nil {
		return err
	}
	return certify(c.Identity, ca)
}

// writePendingToken makes the first admin token. It gets its real address when
// the coordinator runs.
func writePendingToken(d *daemon.Data, ca *pki.CA) (token.Token, error) {
	t := token.New([]string{"localhost:7400"}, ca.Fingerprint())
	return t, atomicfile.Write(d.Dir.Path(pendingTokenFile), []byte(t.Encode()))
}

func (c *coordinator) pendingCA() (*pki.CA, error) {
	data, err := os.ReadFile(c.Dir.Path(pendingCAFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return pki.ParseCA(data)
}

func (c *coordinator) pendingToken() (token.Token, error) {
	data, err := os.ReadFile(c.Dir.Path(pendingTokenFile))
	if err != nil {
		return token.Token{}, err
	}
	return token.Parse(string(data))
}

func (c *coordinator) firstTokenPending() bool {
	t, err := c.pendingToken()
	return err == nil && t.CA == c.Identity.Fingerprint()
}

func adminRecord(t token.Token) *pb.Token {
	return &pb.Token{Id: string(t.ID), Hash: t.Hash(), Role: string(cluster.Admin), CreatedAt: timestamppb.Now()}
}

// found makes the first entry, unless it has been made.
func (c *coordinator) found(ctx context.Context) error {
	if c.Catalog.State().Cluster() != nil {
		return nil
	}
	ca, err1 := c.pendingCA()
	admin, err2 := c.pendingToken()
	if err := errors.Join(err1, err2); err != nil || ca == nil {
		return fmt.Errorf("the data directory has neither a catalog nor the secrets to found one: %w", err)
	}
	linkKey := make([]byte, 32)
	rand.Read(linkKey)
	_, err := c.propose(ctx, &pb.Command{Op: &pb.Command_Found{Found: &pb.Found{
		Ca: ca.Marshal(), LinkKey: linkKey, Admin: adminRecord(admin),
		Founder: &pb.Member{Id: string(c.Identity.ID()), Role: string(cluster.Coordinator), Profile: c.Profile},
	}}})
	return err
}

// issueFirstToken writes admin.token, once a founded or restored cluster
// accepts commands.
func (c *coordinator) issueFirstToken(ctx context.Context) error {
	if c.firstTokenPending() {
		t, err := c.pendingToken()
		if err != nil {
			return err
		}
		for c.reign.Load() == nil || c.Catalog.State().Member(c.Identity.ID()) == nil {
			if err := wire.Sleep(ctx, 2*time.Millisecond); err != nil {
				return err
			}
		}
		t.Addresses = []string{c.Profile.Address}
		if err := atomicfile.Write(c.Dir.Path(adminTokenFile), []byte(t.Encode()+"\n")); err != nil {
			return err
		}
		c.Log.Info("wrote the admin token", "path", c.Dir.Path(adminTokenFile))
	}
	return errors.Join(os.RemoveAll(c.Dir.Path(pendingCAFile)), os.RemoveAll(c.Dir.Path(pendingTokenFile)), atomicfile.SyncDir(c.Dir.Path()))
}

func authority(s *catalog.State) (*pki.CA, error) { return pki.ParseCA(s.Authority().GetCa()) }

func certify(id *pki.Identity, ca *pki.CA) error {
	cert, err := ca.Issue(id.PublicKey(), id.ID(), cluster.Coordinator, time.Now())
	if err != nil {
		return err
	}
	return id.Install(cert, ca.Cert())
}

// renew needs no other member, so that a cluster that was off for months starts.
func (c *coordinator) renew() error {
	s := c.Catalog.State()
	if !c.Identity.NeedsRenewal(time.Now()) || s.Authority() == nil {
		return nil
	}
	ca, err := authority(s)
	if err != nil {
		return err
	}
	return certify(c.Identity, ca)
}

// keepCertificate first waits for the CA, which a coordinator that lost its
// saved catalog has only once raft has replayed.
func (c *coordinator) keepCertificate(ctx context.Context) {
	err := c.Catalog.Until(ctx, func(s *catalog.State) bool { return s.Authority() != nil })
	for ; err == nil; err = wire.Sleep(ctx, c.Identity.NextRenewalCheck(time.Now())) {
		if err := c.renew(); err != nil {
			c.Log.Error("cannot renew the certificate", "err", err)
		}
	}
}
