package serve

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"spate/internal/link"
	"spate/internal/serve/servetest"
	"spate/proto/pb"
)

func trustLoopback(cfg *Config) {
	cfg.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("10.9.0.0/16")}
}

func TestForwardedHeadersCountOnlyFromTrustedProxiesAndFromTheRight(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": nil})
	echo := chooser(func(d Demand) []string { return []string{fmt.Sprintf("/%v,%v", d.Client, d.Secure)} })
	direct, proxied := start(t, l, echo.use), start(t, l, echo.use, trustLoopback)
	const from, proto = "X-Forwarded-For: ", "X-Forwarded-Proto: "
	for want, headers := range map[string][]string{
		"192.0.2.1,true":    {from + "198.51.100.9, 192.0.2.1", proto + "https"},
		"192.0.2.2,true":    {from + "198.51.100.9, 192.0.2.2", from + "10.9.0.1", proto + "https, http"},
		"192.0.2.3,false":   {from + "::ffff:192.0.2.3", proto + "https, http"},
		"2001:db8::1,false": {from + "[2001:db8::1]:99"},
		"10.9.0.1,false":    {from + "192.0.2.1, unknown, 10.9.0.1"},
		"127.0.0.1,false":   nil,
	} {
		equal(t, "proxied", proxied.get(302, "/f", headers...).header.Get("Location"), "/"+want+"/-/v/1/f")
		equal(t, "direct", direct.get(302, "/f", headers...).header.Get("Location"), "/127.0.0.1,false/-/v/1/f")
	}
}

func TestTheBucketTakesABurstAndThenLeaks(t *testing.T) {
	var l limiter
	seat, now := l.enter(netip.MustParseAddr("2001:db8::1")), time.Now()
	for range 5 {
		equal(t, "within the burst", l.request(seat, 10, 5, now), 0)
	}
	sibling, stranger := l.enter(netip.MustParseAddr("2001:db8::2")), l.enter(netip.MustParseAddr("2001:db8:0:1::1"))
	equal(t, "the same /64", l.request(sibling, 10, 5, now), 100*time.Millisecond)
	equal(t, "another /64", l.request(stranger, 10, 5, now), 0)
	equal(t, "after the wait", l.request(seat, 10, 5, now.Add(100*time.Millisecond)), 0)
	equal(t, "with no limit", l.request(seat, 0, 5, now), 0)
}

func TestTheLimiterForgetsOnlyUnconnectedClients(t *testing.T) {
	var l limiter
	connected := netip.MustParseAddr("10.0.0.0")
	l.enter(connected)
	for i, addr := 0, connected.Next(); i < 2*maxClients; i, addr = i+1, addr.Next() {
		l.leave(l.enter(addr))
	}
	equal(t, "bounded", len(l.clients) <= maxClients, true)
	equal(t, "rank", l.enter(connected).rank, 2)
}

func TestClientsOverTheirLimitsGet429(t *testing.T) {
	l := servetest.New(t)
	l.Publish("f", files{"": nil})
	l.Put(&pb.Setting{Key: "client.connections", Value: "1"})
	s := start(t, l)
	first := s.dial(request("/f"))
	equal(t, "first", first.reply().status, 200)
	second := s.dial(request("/f"))
	equal(t, "second", second.reply().header.Get("Retry-After"), "1")
	second.awaitClose()
	s.get(200, link.HealthPath, "Connection: close")
	check(t, first.Close())
	eventually(t, "the seat is free", func() bool { return s.do("GET", "/f", "Connection: close").status == 200 })

	l.Put(&pb.Setting{Key: "client.requests", Value: "1"}, &pb.Setting{Key: "client.burst", Value: "1"})
	proxied := start(t, l, trustLoopback)
	eventually(t, "the bucket is full", func() bool { return proxied.do("GET", "/f", "X-Forwarded-For: 192.0.2.1").status == 429 })
	proxied.get(200, "/f", "X-Forwarded-For: 192.0.2.2")
}
