package consensus

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/wire"
)

// dialTimeout is short so that a healed partition is not met by a connect that
// is deep in its back-off.
const dialTimeout = 3 * time.Second

// streams is the raft.StreamLayer of the cluster port. Its addresses are member
// IDs, and all its connections close when ctx ends.
type streams struct {
	ctx context.Context
	cfg Config
}

func (s streams) Addr() net.Addr { return memberAddr(s.cfg.Identity.ID()) }

func (s streams) Close() error { return s.cfg.Listener.Close() }

func (s streams) Accept() (net.Conn, error) {
	c, err := s.cfg.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peer, _ := c.(*wire.Conn).Peer() // The Mux admits only coordinators.
	return incomingConn{Conn: s.own(c), from: peer.ID, admit: s.cfg.Admit}, nil
}

func (s streams) Dial(target raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id := cluster.MemberID(target)
	address, ok := s.cfg.Address(id)
	if !ok {
		return nil, fmt.Errorf("the address of coordinator %s is unknown", id)
	}
	ctx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	c, err := wire.Dial(ctx, address, wire.Raft, s.cfg.Identity.ClientConfig(pki.Peer{ID: id, Role: cluster.Coordinator}))
	if err != nil {
		return nil, err
	}
	return s.own(c), nil
}

// own closes c at the end, which raft does not do for idle or pooled connections.
func (s streams) own(c net.Conn) net.Conn {
	return ownedConn{Conn: c, disown: context.AfterFunc(s.ctx, func() { _ = c.Close() })}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// incomingConn checks its peer at every read, so that a removal also takes
// effect on connections that are open.
type incomingConn struct {
	net.Conn
	from  cluster.MemberID
	admit func(cluster.MemberID) bool
}

func (c incomingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.admit(c.from) {
		return 0, fmt.Errorf("coordinator %s is not a member of this cluster", c.from)
	}
	return n, err
}

type memberAddr cluster.MemberID

func (memberAddr) Network() string  { return "member" }
func (a memberAddr) String() string { return string(a) }
