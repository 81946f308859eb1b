//go:build linux

package lab

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"spate/internal/units"
)

const (
	frameSize  = 1514         // a full Ethernet frame, as tbf charges for it
	headerSize = 14 + 20 + 32 // Ethernet, IPv4, and TCP with timestamps
)

// WithHeaders is what a link carries for size bytes of one TCP stream.
func WithHeaders(size int64) float64 { return float64(size) * frameSize / (frameSize - headerSize) }

// LineTime is how long one TCP stream needs for size bytes on a link.
func LineTime(size int64, rate units.Rate) time.Duration {
	return time.Duration(WithHeaders(size) / float64(rate) * float64(time.Second))
}

// Entered returns the bytes of TCP payload, retransmissions included, that the
// router has sent into the site so far.
//
// A device counts one set of headers for each packet it is handed, be that one
// segment or a batch of forty under segmentation offload. Taking those off
// gives a figure that does not depend on the batching.
func (s *Site) Entered() (int64, error) {
	var table []byte
	err := s.lab.router.enter(func() (err error) {
		table, err = os.ReadFile("/proc/thread-self/net/dev")
		return err
	})
	if err != nil {
		return 0, err
	}
	const sentBytes, sentPackets = 8, 9 // columns
	for line := range strings.Lines(string(table)) {
		counters, ok := strings.CutPrefix(strings.TrimSpace(line), s.device+":")
		if !ok {
			continue
		}
		columns := strings.Fields(counters)
		bytes, err := strconv.ParseInt(columns[sentBytes], 10, 64)
		if err != nil {
			return 0, err
		}
		packets, err := strconv.ParseInt(columns[sentPackets], 10, 64)
		return bytes - packets*headerSize, err
	}
	return 0, fmt.Errorf("the router has no link to %s", s.Name)
}
