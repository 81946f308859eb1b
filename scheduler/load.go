package scheduler

import (
	"cmp"
	"time"

	"spate/proto/pb"
)

// Utilisation is low below mediumLoad, and medium from there to fullLoad.
const (
	mediumLoad = 0.5
	fullLoad   = 0.9
)

const (
	defaultCapacity = 125e6 // 1 Gbit/s
	// minimumRate is what each open download counts as, however slowly it moves.
	minimumRate = 8 << 10
	// expectedRate is what a new download counts as, until reports show it.
	expectedRate = 2 << 20
	// briefDownload is the size that is over before the next report.
	briefDownload = 1 << 20
	// expectFor is the time constant with which a redirect's weight fades. A
	// report cannot simply clear it: the client may not have connected yet.
	expectFor = time.Second
)

// site is the nodes of one IDC, which share an uplink. Rates are bytes a second.
type site struct {
	uplink   float64 // 0 for no limit
	capacity float64
	rate     int64
	lasting  float64
}

// load is how busy a node is.
type load struct {
	site     *site
	capacity float64

	rate     int64   // as reported
	measured float64 // the reported share of its scarcest resource
	// Rates expected from recent redirects, of long and of brief downloads.
	lasting, brief float64
}

func (l *load) setCapacity(capacity int64) {
	l.capacity = cmp.Or(float64(max(capacity, 0)), defaultCapacity)
}

func (l *load) measure(report *pb.Load) {
	l.site.rate += report.GetDownloadRate() - l.rate
	l.rate = report.GetDownloadRate()
	l.measured = float64(max(l.rate, report.GetOpenDownloads()*minimumRate)) / l.capacity
	if wait := report.GetDiskWait(); wait > l.measured {
		l.measured = max(l.measured, min(wait, 1))
	}
}

// charge expects a download of the given size.
func (l *load) charge(bytes int64) {
	if bytes <= briefDownload {
		l.brief += float64(bytes)
		return
	}
	rate := float64(min(bytes, expectedRate))
	l.lasting += rate
	l.site.lasting += rate
}

// firm is the utilisation without brief downloads.
func (l *load) firm() float64 {
	share := l.measured + l.lasting/l.capacity
	if s := l.site; s.uplink > 0 {
		share = max(share, (float64(s.rate)+s.lasting)/s.uplink)
	}
	return share
}

// utilisation lets brief downloads spread over a carrier's nodes, but never
// make one full: only a report can show that they do.
func (l *load) utilisation() float64 {
	firm := l.firm()
	return max(firm, min(firm+l.brief/l.capacity, fullLoad-0.01))
}

// usable is the capacity, or the node's part of its uplink if that is less.
func (l *load) usable() float64 {
	if s := l.site; s.uplink > 0 && s.uplink < s.capacity {
		return l.capacity * s.uplink / s.capacity
	}
	return l.capacity
}
