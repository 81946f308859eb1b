//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/e2e/harness"
)

const openDownloads metric = "downloads open at once"

// crowdFile does not scale, because it must not fit in a socket's buffers.
func crowdFile(_ *options, path string) (*payload, error) {
	return randomFile(mib)(&options{scale: 1}, path)
}

// serveCrowd begins every download, and reads none until the node itself
// reports them all open. Then it reads and compares them all at once.
func serveCrowd(ctx context.Context, c *cluster) (sample, error) {
	if _, err := c.deliver(ctx); err != nil {
		return nil, err
	}
	original, err := os.ReadFile(c.payload.path)
	if err != nil {
		return nil, err
	}
	node := c.Nodes()[0]
	open := overHTTP(c.newClient(dialNarrow), node.HTTPAddress(), release)
	bodies := make([]io.ReadCloser, c.scale.of(10_000))
	return c.timed(ctx, func(ctx context.Context) (sample, error) {
		start := time.Now()
		var g errgroup.Group
		g.SetLimit(manyConnections)
		for i := range bodies {
			g.Go(func() (err error) {
				bodies[i], err = open(ctx, ".")
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return nil, err
		}
		if err := harness.Until(ctx, func() error { return c.checkOpen(ctx, node, len(bodies)) }); err != nil {
			return nil, err
		}
		err := together(bodies, func(_ int, body io.ReadCloser) error {
			defer body.Close()
			return sameBytes(bytes.NewReader(original), body, make([]byte, 32*kib))
		})
		return sample{seconds: time.Since(start).Seconds(), openDownloads: float64(len(bodies))}, err
	})
}

func (c *cluster) checkOpen(ctx context.Context, node *harness.Daemon, want int) error {
	status, err := c.api.Admin.Status(ctx, &emptypb.Empty{})
	for _, m := range status.GetMembers() {
		if open := m.GetLoad().GetOpenDownloads(); m.Member.Profile.Name == node.Name && open < int64(want) {
			return fmt.Errorf("%s reports %d open downloads, want %d", node.Name, open, want)
		}
	}
	return err
}

// dialNarrow gives a loopback connection the segments and the window of a slow
// client. With loopback's own, the kernel would swallow the whole file at once.
func dialNarrow(ctx context.Context, network, address string) (net.Conn, error) {
	d := net.Dialer{Control: func(_, _ string, conn syscall.RawConn) (err error) {
		controlErr := conn.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460),
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16*kib))
		})
		return errors.Join(controlErr, err)
	}}
	return d.DialContext(ctx, network, address)
}
