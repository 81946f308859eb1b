//go:build linux

package main

import (
	"context"
	"path/filepath"
	"time"

	"spate/internal/wire"
	"spate/proto/pb"
)

// churn publishes drafts of its own, and takes the payload for the fresh file.
func churn(ctx context.Context, c *cluster) (sample, error) {
	if err := c.set(ctx, "retain.hold", "0s"); err != nil {
		return nil, err
	}
	const name = "churn/file"
	var latest *payload
	var versions [][]span
	s, err := c.timed(ctx, func(ctx context.Context) (_ sample, err error) {
		d, total := newDraft(int(c.payload.size)), time.Duration(0)
		for range 1 + c.scale.of(100) {
			if latest, err = d.save(filepath.Join(c.dir, name)); err != nil {
				return nil, err
			}
			took, err := c.publish(ctx, latest, name)
			if err != nil {
				return nil, err
			}
			versions, total = append(versions, d.spans), total+took
			d.revise(c.scale.of(editSize))
		}
		return sample{seconds: total.Seconds()}, nil
	})
	if err != nil {
		return nil, err
	}
	if s[diskOverUse], err = c.diskOverKept(ctx, name, versions); err != nil {
		return nil, err
	}
	if _, err := c.deliver(ctx); err != nil {
		return nil, err
	}
	if s[speedKept], err = c.relativeSpeed(ctx, name, release); err != nil {
		return nil, err
	}
	return s, c.verify(ctx, latest, name)
}

// diskOverKept waits until collection has left the disks alone for a while.
func (c *cluster) diskOverKept(ctx context.Context, name string, versions [][]span) (float64, error) {
	var disk float64
	for before := -1.0; disk != before; {
		if err := wire.Sleep(ctx, 4*time.Second); err != nil {
			return 0, err
		}
		_, disks, err := c.totals(ctx)
		if err != nil {
			return 0, err
		}
		before, disk = disk, largestRise(nil, disks)
	}
	kept, err := c.api.Publisher.Versions(ctx, &pb.VersionsRequest{Name: name})
	if err != nil {
		return 0, err
	}
	var spans []span
	for _, version := range kept.Versions {
		spans = append(spans, versions[version.Number-1]...)
	}
	c.notef("%d versions are kept, with %d distinct bytes", len(kept.Versions), distinct(spans))
	return disk / float64(distinct(spans)), nil
}

// relativeSpeed downloads two files from a node in turns, and returns the
// first's median rate over the second's.
func (c *cluster) relativeSpeed(ctx context.Context, first, second string) (float64, error) {
	client, rates := c.newClient(c.dial), map[string][]float64{}
	for range 31 {
		for _, name := range []string{first, second} {
			var received counter
			rate := received.watch()
			if err := download(ctx, overHTTP(client, c.Nodes()[0].HTTPAddress(), name), &received); err != nil {
				return 0, err
			}
			rates[name] = append(rates[name], rate())
		}
	}
	return median(rates[first]) / median(rates[second]), nil
}
