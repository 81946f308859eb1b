//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"time"
)

// A system is Spate or one of its peers.
type system string

const (
	spate         system = "spate"
	ctorrent      system = "ctorrent"
	libtorrent    system = "libtorrent"
	wired         system = "wired" // libtorrent with one gateway in each IDC
	rsync         system = "rsync"
	rsyncChecksum system = "rsync-c" // skips files whose checksums match
	iperf3        system = "iperf3"
	nginx         system = "nginx"
)

var systems = []system{spate, ctorrent, libtorrent, wired, rsync, rsyncChecksum, iperf3, nginx}

// A scenario is one job, the systems that do it, and what Spate should reach.
type scenario struct {
	name, about string
	payload     recipe
	entrants    entrants
	targets     []target
	timeout     time.Duration // of one run, set-up and checking included; 3 minutes if zero
}

type entrants map[system]measurement

// A measurement is one run of one system. It fails unless every copy is right.
type measurement func(context.Context, *trial) (sample, error)

type group struct {
	name      string
	scenarios []scenario
}

var groups = []group{
	{"spreads", spreadScenarios},
	{"conditions", conditionScenarios},
	{"downloads", downloadScenarios},
	{"sizes", sizeScenarios},
	{"operations", operationScenarios},
}

func choose(names []string) (chosen []scenario, err error) {
	for _, name := range names {
		before := len(chosen)
		for _, g := range groups {
			for _, s := range g.scenarios {
				if name == "all" || name == g.name || name == s.name {
					chosen = append(chosen, s)
				}
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("there is no scenario %q: -h lists them, and flags come first", name)
		}
	}
	return chosen, nil
}

// scale shrinks or grows a scenario.
type scale float64

func (s scale) of(n int) int { return max(1, int(math.Round(float64(n)*float64(s)))) }

// A target bounds a figure that is worked out from medians.
type target struct {
	what   string
	figure func(medians) float64 // NaN if a part has not been measured
	limit  float64
	floor  bool // the limit is the least, not the most
}

func (t target) holds(figure float64) bool {
	if t.floor {
		return figure >= t.limit
	}
	return figure <= t.limit
}

func atMost(m metric, limit float64) target {
	return target{what: string(m), limit: limit, figure: func(v medians) float64 { return v.of(spate, m) }}
}

func atLeast(m metric, limit float64) target {
	t := atMost(m, limit)
	t.floor = true
	return t
}

func withinLineTime(limit float64) target {
	return target{what: "time over line time", limit: limit, figure: func(v medians) float64 {
		return v.of(spate, seconds) / v.of(spate, lineTime)
	}}
}

// fasterThan compares Spate's time with the best of some peers'.
func fasterThan(factor float64, peers ...system) target {
	what := fmt.Sprintf("speed over %s's", peers[0])
	if len(peers) > 1 {
		what = fmt.Sprintf("speed over the best of %v", peers)
	}
	return target{what: what, limit: factor, floor: true, figure: func(v medians) float64 {
		best := math.Inf(1)
		for _, peer := range peers {
			best = min(best, v.of(peer, seconds))
		}
		return best / v.of(spate, seconds)
	}}
}

// shareOf compares a rate of Spate's with a peer's.
func shareOf(peer system, m metric, share float64) target {
	return target{what: fmt.Sprintf("%s over %s's", m, peer), limit: share, floor: true, figure: func(v medians) float64 {
		return v.of(spate, m) / v.of(peer, m)
	}}
}

func memoryWithin(limit float64) target {
	return target{what: "peak MiB of any process", limit: limit, figure: func(v medians) float64 {
		return max(v.of(spate, coordinatorRSS), v.of(spate, nodeRSS), v.of(spate, putRSS))
	}}
}
