package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/internal/catalog"
	"spate/internal/wire"
)

const (
	// drainLimit is how long running downloads get to finish at shutdown.
	drainLimit = 20 * time.Second
	// redirectLag is how long a redirect already on its way may take to arrive.
	redirectLag = 250 * time.Millisecond
)

// Task is a loop that runs until its context ends. An error stops the daemon.
type Task func(context.Context) error

// Endless adapts a loop that cannot fail.
func Endless(loop func(context.Context)) Task {
	return func(ctx context.Context) error {
		loop(ctx)
		return nil
	}
}

// Run serves until ctx ends or a task fails, and then drains: first it leaves
// the coordinators, so that they send nobody more, then running downloads get
// time to finish, and only then do the tasks stop. The daemon is announced as
// ready when started returns.
func (d *Daemon) Run(ctx context.Context, started Task, tasks ...Task) error {
	inner, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTasks()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	start := func(ctx context.Context, task Task) {
		group.Go(func() error {
			err := task(ctx)
			if err == nil || ctx.Err() != nil {
				return nil
			}
			stop()
			return err
		})
	}
	for _, task := range append(tasks, d.serveDownloads, d.serveAdmin,
		func(ctx context.Context) error { return d.Exchange.Serve(ctx, d.Mux.Listener(wire.Chunks)) },
		Endless(func(ctx context.Context) { d.Inventory.Sweep(ctx, d.part.Current) }),
		Endless(d.Inventory.ReadManifests), Endless(d.Store.Run), Endless(d.measure),
	) {
		start(inner, task)
	}
	start(ctx, d.Uplink.Run)
	start(ctx, d.untilRemoved)
	start(ctx, func(ctx context.Context) error {
		err := started(ctx)
		if err == nil {
			d.announce()
		}
		return err
	})
	<-ctx.Done()
	d.drain()
	stopTasks()
	return group.Wait()
}

func (d *Daemon) announce() {
	addresses := Addresses{Cluster: d.clusterPort.Addr().String(), HTTP: d.downloadPort.Addr().String()}
	if d.adminPort != nil {
		addresses.Admin = d.adminPort.Addr().String()
	}
	d.Log.Info("ready", "cluster", addresses.Cluster, "http", addresses.HTTP, "admin", addresses.Admin)
	if d.OnReady != nil {
		d.OnReady(addresses)
	}
}

func (d *Daemon) drain() {
	d.Log.Info("stopping", "downloads", d.Downloads.Stats().Open)
	if d.meter.busy() {
		time.Sleep(redirectLag)
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	if err := d.Downloads.Shutdown(ctx); err != nil {
		d.Log.Warn("cutting off the downloads that are still running", "err", err)
	}
}

func (d *Daemon) serveDownloads(context.Context) error {
	if err := d.Downloads.Serve(d.downloadPort); err != nil && !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve downloads: %w", err)
	}
	return nil
}

func (d *Daemon) untilRemoved(ctx context.Context) error {
	if err := d.Catalog.Until(ctx, func(s *catalog.State) bool { return s.Removed(d.Identity.ID()) }); err != nil {
		return err
	}
	return catalog.ErrRemoved
}
