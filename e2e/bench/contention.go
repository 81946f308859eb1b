//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync/atomic"
	"time"

	"spate/e2e/lab"
	"spate/internal/wire"
)

// runWithBusyNode downloads from inside the IDC, since only from there can a
// node's link be filled.
func runWithBusyNode(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	const popular, downloaders = "popular/file", 8
	if _, err := c.publishRandom(ctx, 16*mib, popular); err != nil {
		return nil, err
	}
	var received counter
	visitor := n.sites[0].Hosts[n.nodes]
	open := overHTTP(n.newClient(visitor.DialContext), c.Nodes()[0].HTTPAddress(), popular)
	downloading, stop := context.WithCancel(ctx)
	defer stop()
	downloads := n.background(func() error {
		return together(make([]struct{}, downloaders), func(int, struct{}) error {
			for {
				if err := download(downloading, open, &received); err != nil {
					return err
				}
			}
		})
	})
	if err := n.quiesce(ctx); err != nil {
		return nil, err
	}
	alone := received.watch()
	if err := wire.Sleep(ctx, time.Duration(n.scale.of(4))*time.Second); err != nil {
		return nil, err
	}
	usual := alone()
	return n.raceSpate(ctx, c, func(ctx context.Context) (sample, error) {
		during := received.watch()
		s, err := c.deliver(ctx)
		s[aloneRate], s[besideRate] = usual, during()
		stop()
		if ended := downloads.wait(); !errors.Is(ended, context.Canceled) {
			err = errors.Join(err, ended)
		}
		return s, err
	})
}

func (c *cluster) publishRandom(ctx context.Context, size int, name string) (*payload, error) {
	p, err := randomFile(size)(c.options, filepath.Join(c.dir, name))
	if err == nil {
		_, err = c.publish(ctx, p, name)
	}
	return p, err
}

func download(ctx context.Context, open opener, to io.Writer) error {
	body, err := open(ctx, ".")
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	return err
}

// A counter is a writer that keeps only the count.
type counter struct{ bytes atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.bytes.Add(int64(len(p)))
	return len(p), nil
}

// watch returns a function that gives the Mbit/s since now.
func (c *counter) watch() func() float64 {
	start, before := time.Now(), c.bytes.Load()
	return func() float64 { return megabits(float64(c.bytes.Load()-before), time.Since(start)) }
}

// runWithCap takes the rate at the router, between a tenth and nine tenths of
// the payload, so that start-up and tail do not hide an excess.
func runWithCap(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	site := n.sites[0]
	if err := c.set(ctx, "idc."+site.Name+".rate", idcCap.String()); err != nil {
		return nil, err
	}
	return n.raceSpate(ctx, c, func(ctx context.Context) (sample, error) {
		spread, s := c.deliverAside(ctx)
		from, err := passes(spread, site, n.payload.size/10)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		to, err := passes(spread, site, n.payload.size*9/10)
		rate := megabits(lab.WithHeaders(to-from), time.Since(start))
		err = errors.Join(err, spread.wait())
		s[cappedRate] = rate
		return s, err
	})
}

// deliverAside starts a delivery. The sample is not to be touched until it has ended.
func (c *cluster) deliverAside(ctx context.Context) (*task, sample) {
	s := sample{}
	return c.background(func() error {
		took, err := c.publish(ctx, c.payload, release)
		s[seconds] = took.Seconds()
		return err
	}), s
}

// passes waits until the router's count for a site passes a mark, and returns the count.
func passes(spread *task, site *lab.Site, mark int64) (entered int64, err error) {
	passed, err := spread.poll(func() (_ bool, err error) {
		entered, err = site.Entered()
		return entered >= mark, err
	})
	if err == nil && !passed {
		err = errors.New("the spread was over too soon to be measured: raise -scale")
	}
	return entered, err
}

func runWithUrgentPut(ctx context.Context, n *network) (sample, error) {
	c, err := n.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	const urgent = "urgent/file"
	small, err := randomFile(mib)(n.options, filepath.Join(n.dir, urgent))
	if err != nil {
		return nil, err
	}
	s, err := n.raceSpate(ctx, c, func(ctx context.Context) (sample, error) {
		spread, s := c.deliverAside(ctx)
		if _, err := passes(spread, n.sites[0], n.payload.size/4); err != nil {
			return nil, err
		}
		took, err := c.publish(ctx, small, urgent)
		err = errors.Join(err, spread.wait())
		s[urgentSeconds] = took.Seconds()
		return s, err
	})
	if err != nil {
		return nil, err
	}
	return s, c.verify(ctx, small, urgent)
}
