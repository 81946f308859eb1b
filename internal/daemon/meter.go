package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"spate/internal/chunk"
	"spate/internal/serve"
	"spate/proto/pb"
)

const (
	busyEvery = 250 * time.Millisecond
	// quietBeats is how many measurements an idle daemon leaves unreported. A
	// report of its load is also how coordinators know that it is alive.
	quietBeats = 3
	// rateBeats is how many measurements a rate is taken over. Over one, a few
	// downloads would make a node look full, and redirects would swing between nodes.
	rateBeats = 4
	// recentlyBusy is how long after a download a daemon expects more.
	recentlyBusy = 3 * time.Second
)

// meter is the daemon's last measurement.
type meter struct {
	load   atomic.Pointer[pb.Load]
	busyAt atomic.Int64 // Unix nanoseconds
}

func (m *meter) busy() bool { return time.Since(time.Unix(0, m.busyAt.Load())) < recentlyBusy }

// Load is the last measurement of the daemon's load and disk.
func (d *Daemon) Load() *pb.Load {
	if load := d.meter.load.Load(); load != nil {
		return load
	}
	return d.Measure(new(pb.Load))
}

// Measure adds the state of the disk to load.
func (d *Daemon) Measure(load *pb.Load) *pb.Load {
	usage := d.Store.Usage()
	load.Stored, load.Room, load.Trouble = usage.Stored, usage.Room, d.Store.Failing()
	if usage.Room < chunk.MaxSize {
		load.Trouble = usage.Limit()
	}
	if d.part.Measured != nil {
		d.part.Measured(load)
	}
	return load
}

func (d *Daemon) fill(r *pb.Report) {
	r.Load = d.Load()
	if d.part.Transfers != nil {
		r.Transfers = d.part.Transfers()
	}
}

func (d *Daemon) measure(ctx context.Context) {
	tick := time.NewTicker(busyEvery)
	defer tick.Stop()
	type reading struct {
		serve.Stats
		at time.Time
	}
	recent, quiet := []reading{{at: time.Now()}}, 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now, stats := time.Now(), d.Downloads.Stats()
		last := recent[0]
		seconds := now.Sub(last.at).Seconds()
		before := d.Load()
		load := d.Measure(&pb.Load{
			DownloadRate:  int64(float64(stats.Sent-last.Sent) / seconds),
			OpenDownloads: stats.Open,
			DiskWait:      (stats.DiskWait - last.DiskWait).Seconds() / seconds / float64(max(stats.Open, last.Open, 1)),
		})
		recent = append(recent[max(len(recent)+1-rateBeats, 0):], reading{stats, now})
		d.meter.load.Store(load)
		counts := d.Downloads.TakeCounts()
		if load.DownloadRate > 0 || load.OpenDownloads > 0 || len(counts) > 0 {
			d.meter.busyAt.Store(now.UnixNano())
		}
		same := load.Trouble == before.Trouble && load.Tight == before.Tight && load.Stored == before.Stored && load.IpLibrary == before.IpLibrary
		if quiet++; quiet <= quietBeats && same && !d.meter.busy() {
			continue
		}
		quiet = 0
		d.Uplink.Post(func(r *pb.Report) { r.Load, r.Downloads = load, append(r.Downloads, counts...) })
	}
}
