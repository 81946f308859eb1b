// Package wire is the cluster port: one TLS listener that ALPN splits into
// gRPC, raft and chunk traffic, and the ways to dial it.
package wire

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"spate/internal/pki"
)

// Protocol is the ALPN name of what a connection carries.
type Protocol string

// The protocols of the cluster port.
const (
	GRPC   Protocol = "h2"
	Raft   Protocol = "spate-raft/1"
	Chunks Protocol = "spate-chunks/1"
)

// handshakeTimeout bounds connecting, and then the TLS handshake.
const handshakeTimeout = 10 * time.Second

// Conn is a TLS connection that has finished its handshake. It hides that it
// is one, so that net/http speaks plain HTTP/1.1 over it.
type Conn struct {
	net.Conn // a *tls.Conn over socket
	socket   *batchedSocket
	peer     pki.Peer
	peerKey  []byte

	writing sync.Mutex // keeps a batch to one Write
}

// Dial connects to the cluster port at address. Once it returns, ctx no longer
// matters. In TLS 1.3 a client finishes first, so a server's refusal of the
// client shows as an error from the first Read.
func Dial(ctx context.Context, address string, p Protocol, cfg *tls.Config) (*Conn, error) {
	raw, err := dialTCP(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := handshake(ctx, raw, tls.Client, offering(cfg, p))
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", address, err)
	}
	return c, nil
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: handshakeTimeout}).DialContext(ctx, "tcp", address)
}

// offering returns a copy of cfg for the given protocols.
func offering(cfg *tls.Config, protocols ...Protocol) *tls.Config {
	cfg = cfg.Clone()
	cfg.DynamicRecordSizingDisabled = true
	cfg.NextProtos = nil
	for _, p := range protocols {
		cfg.NextProtos = append(cfg.NextProtos, string(p))
	}
	return cfg
}

// handshake secures raw as tls.Client or tls.Server, or else closes it.
func handshake(ctx context.Context, raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	tune(raw)
	socket := &batchedSocket{Conn: raw}
	secured := side(socket, cfg)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return &Conn{Conn: secured, socket: socket}, nil
}

// Peer returns the member that made an accepted connection, as of the
// handshake. It reports false for a client without a certificate, and on the
// dialling side.
func (c *Conn) Peer() (pki.Peer, bool) { return c.peer, c.peer.ID != "" }

// Write sends p in a few large writes to the socket. Nothing is held back once
// it returns.
func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(p) <= recordSize {
		return c.Conn.Write(p)
	}
	c.socket.beginBatch()
	n, err := c.Conn.Write(p)
	if flushErr := c.socket.endBatch(); flushErr != nil {
		return 0, flushErr
	}
	return n, err
}

// ReadFrom copies in whole batches, where io.Copy would write 32 KiB at a time.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{r}, buf[:batchSize])
}

// Close never blocks. It sends no TLS close alert, which could wait behind a
// stalled peer; every protocol here marks the ends of its own messages.
func (c *Conn) Close() error { return c.socket.Close() }
