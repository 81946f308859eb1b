package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"spate/internal/pki"
)

// PeerFrom returns the member that made the call that a gRPC handler is
// serving, as of the connection's handshake. It reports false for a client
// without a certificate.
func PeerFrom(ctx context.Context) (pki.Peer, bool) {
	return connOf(ctx).Peer()
}

// PeerKey returns the public key of that member, in PKIX form.
func PeerKey(ctx context.Context) []byte { return connOf(ctx).peerKey }

func connOf(ctx context.Context) *Conn {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(authInfo); ok {
			return info.conn
		}
	}
	return new(Conn)
}

// RemoteAddr returns where the call that a gRPC handler is serving came from.
// An IPv4 address is never mapped into IPv6.
func RemoteAddr(ctx context.Context) netip.AddrPort {
	if p, ok := peer.FromContext(ctx); ok {
		if tcp, ok := p.Addr.(*net.TCPAddr); ok {
			addr := tcp.AddrPort()
			return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
		}
	}
	return netip.AddrPort{}
}

// portCredentials makes gRPC run over a *Conn. On a server the Mux has already
// shaken hands.
type portCredentials struct{ client *tls.Config }

func (pc portCredentials) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c, err := handshake(ctx, raw, tls.Client, pc.client)
	if err != nil {
		return nil, nil, err
	}
	return c, newAuthInfo(c), nil
}

func (portCredentials) ServerHandshake(accepted net.Conn) (net.Conn, credentials.AuthInfo, error) {
	c, ok := accepted.(*Conn)
	if !ok {
		return nil, nil, errors.New("the connection did not come through a wire.Mux")
	}
	return c, newAuthInfo(c), nil
}

func (portCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}

func (pc portCredentials) Clone() credentials.TransportCredentials { return pc }

func (portCredentials) OverrideServerName(string) error { return nil }

type authInfo struct {
	credentials.CommonAuthInfo
	conn *Conn
}

func newAuthInfo(c *Conn) authInfo {
	return authInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}, c}
}

func (authInfo) AuthType() string { return "tls" }
