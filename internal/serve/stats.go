package serve

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spate/proto/pb"
)

// maxCountedClients bounds the entries with an address between two TakeCounts.
const maxCountedClients = 4096

// Stats are a server's totals since it started.
type Stats struct {
	Sent      int64         // body bytes of files and listings, as they leave
	Open      int64         // downloads running now
	DiskWait  time.Duration // in Content.Open, summed over downloads
	Responses [6]int64      // by status class: Responses[4] counts 4xx
}

type meter struct {
	sent, open, diskWait atomic.Int64
	responses            [6]atomic.Int64
}

// Stats returns the totals.
func (s *Server) Stats() Stats {
	m := &s.meter
	stats := Stats{Sent: m.sent.Load(), Open: m.open.Load(), DiskWait: time.Duration(m.diskWait.Load())}
	for class := range m.responses {
		stats.Responses[class] = m.responses[class].Load()
	}
	return stats
}

// TakeCounts returns what the responses that ended since the last call came
// to, by release and client. Past a bound, clients are summed with no address.
func (s *Server) TakeCounts() []*pb.DownloadCount {
	s.counts.mu.Lock()
	taken := s.counts.entries
	s.counts.entries = nil
	s.counts.mu.Unlock()
	return slices.Collect(maps.Values(taken))
}

type counts struct {
	mu      sync.Mutex
	entries map[countKey]*pb.DownloadCount
}

type countKey struct {
	release string
	client  netip.Addr
}

func (c *counts) add(key countKey, downloads, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.entries[key]
	if entry == nil && len(c.entries) >= maxCountedClients {
		key.client = netip.Addr{}
		entry = c.entries[key]
	}
	if entry == nil {
		if c.entries == nil {
			c.entries = map[countKey]*pb.DownloadCount{}
		}
		entry = &pb.DownloadCount{Release: key.release, Client: key.client.AsSlice()}
		c.entries[key] = entry
	}
	entry.Downloads += downloads
	entry.Bytes += bytes
}
