package download

import (
	"sync"
	"time"
)

const (
	maxNodes     = 5 // in use at once: the coordinator's first choices
	maxDoublings = 5 // of a failing server's rest
	slowFactor   = 8 // how much slower than another node is too slow
	anyNode      = -1
)

// server is a download port. The lock of servers guards all but base.
type server struct {
	base string // the URL that Spate's paths are appended to

	busy     int
	failures int       // in a row
	resting  time.Time // it gets no request before this
	took     time.Duration
	length   int64 // took and length describe the last of its longer complete answers
}

// servers decides where each request goes. Nodes are asked directly; the origin,
// usually a coordinator, is asked when no node is known, when one has failed,
// and now and then to follow the cluster's load.
type servers struct {
	timing timing
	origin *server

	mu      sync.Mutex
	known   map[string]*server
	nodes   []*server // those that the origin named last
	askNext time.Time // when to go to the origin again
}

func newServers(base string, t timing) *servers {
	origin := &server{base: base}
	return &servers{timing: t, origin: origin, known: map[string]*server{base: origin}}
}

// pick returns the server to ask, which the caller gives to release or fail, or
// else how long to wait for one. A pin other than anyNode keeps to one node.
func (ss *servers) pick(now time.Time, pin int) (*server, time.Duration) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.bestNode(now, pin)
	if !ss.origin.resting.After(now) && (s == nil || !ss.askNext.After(now)) {
		s, ss.askNext = ss.origin, now.Add(ss.timing.refresh)
	}
	if s != nil {
		s.busy++
		return s, 0
	}
	wait := ss.origin.resting.Sub(now)
	for _, node := range ss.nodes {
		wait = min(wait, node.resting.Sub(now))
	}
	return nil, wait
}

// bestNode is the least busy one, so faster nodes come to take more.
func (ss *servers) bestNode(now time.Time, pin int) (best *server) {
	for i := range ss.nodes {
		s := ss.nodes[(i+max(pin, 0))%len(ss.nodes)]
		if !s.resting.After(now) && (best == nil || pin == anyNode && s.busy < best.busy) {
			best = s
		}
	}
	return best
}

// learn takes the nodes that the origin named, best first.
func (ss *servers) learn(now time.Time, bases []string) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.nodes = nil
	usable := 0
	for _, base := range bases {
		s := ss.known[base]
		if s == nil {
			s = &server{base: base}
			ss.known[base] = s
		}
		if s == ss.origin || usable == maxNodes {
			continue
		}
		ss.nodes = append(ss.nodes, s)
		if !s.resting.After(now) {
			usable++
		}
	}
	ss.askNext = now.Add(ss.timing.refresh)
	if usable == 0 { // Asking again at once would get the same answer.
		ss.origin.restUntil(now.Add(ss.timing.rest))
	}
}

// release ends a request that was not the server's fault, if it failed at all.
// length is the size of a complete answer, or else 0.
func (ss *servers) release(s *server, length int64, took time.Duration) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.busy--
	if length > 0 {
		s.failures = 0
	}
	// A short answer is mostly latency, and would make the server look slow at long ones.
	if length > s.length/2 {
		s.length, s.took = length, took
	}
}

// fail ends a request and rests its server: for retryAfter if the server asked
// for that, and otherwise for longer each time.
func (ss *servers) fail(s *server, now time.Time, retryAfter time.Duration) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.busy--
	s.length = 0
	switch {
	case retryAfter > 0:
		s.restUntil(now.Add(retryAfter))
	case !s.resting.After(now): // Requests that fail together count once.
		s.restUntil(now.Add(ss.timing.rest << min(s.failures, maxDoublings)))
		s.failures++
		ss.askNext = now
	}
}

func (s *server) restUntil(t time.Time) {
	if t.After(s.resting) {
		s.resting = t
	}
}

// outpaced reports whether another node would have sent length bytes many times
// over in the time that s has taken.
func (ss *servers) outpaced(s *server, now time.Time, length int64, taken time.Duration) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, rival := range ss.nodes {
		if rival == s || rival.length == 0 || rival.resting.After(now) {
			continue
		}
		expected := rival.took.Seconds() * max(1, float64(length)/float64(rival.length))
		if taken.Seconds() > slowFactor*expected {
			return true
		}
	}
	return false
}
