package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"spate/internal/cluster"
	"spate/internal/pki"
	"spate/internal/pki/pkitest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testPort is a coordinator's cluster port on loopback.
type testPort struct {
	*Mux
	ca      *pki.CA
	address string
	logged  logLines
}

type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newTestPort(t testing.TB) *testPort {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	p := &testPort{ca: pkitest.NewCA(t), address: l.Addr().String(), logged: make(logLines, 100)}
	p.Mux = Listen(l, pkitest.NewMember(t, p.ca, cluster.Coordinator), slog.New(slog.NewTextHandler(p.logged, nil)))
	t.Cleanup(func() { p.Close() })
	return p
}

func (p *testPort) member(t testing.TB, role cluster.Role) *tls.Config {
	return pkitest.NewMember(t, p.ca, role).ClientConfig(pki.Peer{})
}

// pair returns both ends of a new connection.
func (p *testPort) pair(t testing.TB, protocol Protocol, cfg *tls.Config) (client, server *Conn) {
	client = must(Dial(t.Context(), p.address, protocol, cfg))
	server = must(p.Listener(protocol).Accept()).(*Conn)
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func TestWhoMaySpeakWhichProtocol(t *testing.T) {
	p := newTestPort(t)
	coordinator, node, user := p.member(t, cluster.Coordinator), p.member(t, cluster.Node), pki.PinnedConfig(p.ca.Fingerprint())
	expired := pkitest.Certify(t, p.ca, pkitest.NewMember(t, p.ca, cluster.Coordinator), cluster.Coordinator, pkitest.LongAgo()).ClientConfig(pki.Peer{})
	for _, c := range []struct {
		protocol Protocol
		cfg      *tls.Config
		role     cluster.Role
	}{{Raft, coordinator, cluster.Coordinator}, {Chunks, node, cluster.Node}, {GRPC, expired, cluster.Coordinator}, {GRPC, user, ""}} {
		_, server := p.pair(t, c.protocol, c.cfg)
		if peer, ok := server.Peer(); peer.Role != c.role || ok != (c.role != "") || peer.Expired != (c.cfg == expired) {
			t.Errorf("%s as %q: the peer is %+v, %v", c.protocol, c.role, peer, ok)
		}
	}
	for _, c := range []struct {
		protocol Protocol
		cfg      *tls.Config
		reason   string
	}{
		{Raft, node, "not a coordinator"}, {Raft, expired, "expired"}, {Raft, user, "no certificate"},
		{Chunks, expired, "expired"}, {Chunks, user, "no certificate"}, {"http/1.1", node, "none of the cluster's protocols"},
	} {
		client := must(Dial(t.Context(), p.address, c.protocol, c.cfg))
		_, err := client.Read(make([]byte, 1))
		client.Close()
		if line := <-p.logged; err == nil || !strings.Contains(line, c.reason) {
			t.Errorf("%s, %s: the client got %v, and the log %q", c.protocol, c.reason, err, line)
		}
	}
}

func TestSilentClientHoldsUpNeitherOthersNorClose(t *testing.T) {
	p := newTestPort(t)
	silent := must(net.Dial("tcp", p.address))
	defer silent.Close()
	p.pair(t, Chunks, p.member(t, cluster.Node))
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the silent client read %v", err)
	}
	if _, err := p.Listener(Raft).Accept(); !errors.Is(err, net.ErrClosed) || len(p.logged) > 0 {
		t.Errorf("Accept after Close: %v, with %d lines logged", err, len(p.logged))
	}
}

func TestClosingOneListenerLeavesTheOthers(t *testing.T) {
	p := newTestPort(t)
	cfg := p.member(t, cluster.Coordinator)
	p.Listener(Raft).Close()
	client := must(Dial(t.Context(), p.address, Raft, cfg))
	defer client.Close()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a closed protocol: %v", err)
	}
	p.pair(t, Chunks, cfg)
}

func TestRefusalsDoNotFloodTheLog(t *testing.T) {
	const tries = 40
	p := newTestPort(t)
	for range tries {
		if _, err := Dial(t.Context(), p.address, GRPC, pki.PinnedConfig(pki.Fingerprint{})); !errors.Is(err, pki.ErrOtherCluster) {
			t.Fatal(err)
		}
	}
	if n := len(p.logged); n == 0 || n > tries/2 {
		t.Errorf("%d refusals logged %d lines", tries, n)
	}
}

func TestBackoffDoublesToItsCap(t *testing.T) {
	for attempt, ms := range map[int]time.Duration{-1: 50, 0: 50, 1: 100, 5: 1600, 6: 2000, 1 << 30: 2000} {
		if got, most := Backoff(attempt), ms*time.Millisecond; got > most || got < most*3/4 {
			t.Errorf("Backoff(%d) = %v", attempt, got)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Sleep(ctx, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("Sleep = %v", err)
	}
}
