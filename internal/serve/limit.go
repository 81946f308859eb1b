package serve

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// maxClients is how many clients are remembered, beyond those connected.
	maxClients = 1 << 16
	// maxRefusing is how many connections past its cap a client may have open to
	// be told so. Any more are closed at once.
	maxRefusing = 256
)

// limiter counts each client's connections and requests. The zero one is ready.
type limiter struct {
	mu      sync.Mutex
	clients map[netip.Addr]*client
}

// client is guarded by limiter.mu.
type client struct {
	open    int
	emptyAt time.Time // when its bucket will have leaked empty
}

// seat is one connection of a client.
type seat struct {
	client *client
	rank   int // how many the client had, with this one
}

func (l *limiter) enter(addr netip.Addr) seat {
	if addr.Is6() {
		addr = netip.PrefixFrom(addr, 64).Masked().Addr() // one subscriber has the whole /64
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.clients[addr]
	if c == nil {
		l.makeRoom()
		c = new(client)
		l.clients[addr] = c
	}
	c.open++
	return seat{c, c.open}
}

func (l *limiter) leave(s seat) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.client.open--
}

// makeRoom forgets the unconnected among a few clients taken at random.
func (l *limiter) makeRoom() {
	if l.clients == nil {
		l.clients = map[netip.Addr]*client{}
	}
	if len(l.clients) < maxClients {
		return
	}
	looked := 0
	for addr, c := range l.clients {
		if c.open == 0 {
			delete(l.clients, addr)
		}
		if looked++; looked == 16 {
			return
		}
	}
}

// request puts one request in a client's bucket. If the bucket is full it
// returns how long until there is room instead.
func (l *limiter) request(s seat, perSecond, burst int, now time.Time) time.Duration {
	if perSecond == 0 {
		return 0
	}
	if burst == 0 {
		burst = perSecond
	}
	drip := time.Second / time.Duration(perSecond)
	l.mu.Lock()
	defer l.mu.Unlock()
	level := max(s.client.emptyAt.Sub(now), 0) + drip
	if over := level - drip*time.Duration(burst); over > 0 {
		return over
	}
	s.client.emptyAt = now.Add(level)
	return 0
}
