package wire

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"spate/internal/cluster"
	"spate/internal/pki/pkitest"
	_ "spate/internal/seeded"
)

func TestBytesArriveWholeWhateverTheSizes(t *testing.T) {
	p := newTestPort(t)
	client, server := p.pair(t, Chunks, p.member(t, cluster.Node))
	data := make([]byte, 3*batchSize)
	rand.Read(data)
	size := rapid.OneOf(rapid.IntRange(1, len(data)), rapid.SampledFrom([]int{recordSize, recordSize + 1, batchSize, batchSize + 1, len(data)}))
	rapid.Check(t, func(t *rapid.T) {
		sizes, copied := rapid.SliceOfN(size, 1, 4).Draw(t, "sizes"), rapid.Bool().Draw(t, "copied")
		sent := make(chan error)
		go func() {
			var errs error
			for _, n := range sizes {
				var src io.Reader = bytes.NewReader(data[:n])
				if copied {
					src = io.LimitReader(src, int64(n)) // takes ReadFrom
				}
				_, err := io.Copy(client, src)
				errs = errors.Join(errs, err)
			}
			sent <- errs
		}()
		for _, n := range sizes {
			got := make([]byte, n)
			if _, err := io.ReadFull(server, got); err != nil || !bytes.Equal(got, data[:n]) {
				t.Fatalf("%d bytes arrived changed: %v", n, err)
			}
		}
		if err := <-sent; err != nil || client.socket.out != nil || server.socket.in != nil {
			t.Fatalf("an idle connection holds a buffer, or: %v", err)
		}
	})
}

// countingSocket stands for a socket that is always ready.
type countingSocket struct {
	net.Conn
	calls int
}

func (c *countingSocket) Write(p []byte) (int, error) { c.calls++; return len(p), nil }
func (c *countingSocket) Read(p []byte) (int, error)  { c.calls++; return len(p), nil }

func TestBulkBytesTakeFewSystemCalls(t *testing.T) {
	const batches = 8
	p := newTestPort(t)
	client, _ := p.pair(t, Chunks, p.member(t, cluster.Node))
	counter := &countingSocket{Conn: client.socket.Conn}
	client.socket.Conn = counter
	must(client.Write(make([]byte, batches*batchSize)))
	if counter.calls != batches {
		t.Errorf("%d batches took %d writes", batches, counter.calls)
	}
	counter.calls = 0
	for range batches * batchRecords {
		must(io.ReadFull(client.socket, make([]byte, recordSize)))
	}
	if counter.calls > batches+1 {
		t.Errorf("%d batches took %d reads", batches, counter.calls)
	}
}

func TestDeadlinesAndCloseEndBlockedCalls(t *testing.T) {
	p := newTestPort(t)
	client, server := p.pair(t, Chunks, p.member(t, cluster.Node))
	_ = server.SetReadDeadline(time.Now())
	if _, err := server.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("Read past its deadline: %v", err)
	}
	_ = server.SetReadDeadline(time.Time{})

	failed := make(chan error)
	go func() {
		_, err := io.Copy(client, rand.Reader)
		failed <- err
	}()
	must(server.Read(make([]byte, 1))) // A timeout has not broken it, as net/http requires.
	client.Close()
	if err := <-failed; !errors.Is(err, net.ErrClosed) {
		t.Errorf("Write during Close: %v", err)
	}
}

// BenchmarkBulk compares both ends of a transfer with plain crypto/tls. With
// -cpu 1, its speed is the inverse of the CPU time per byte.
func BenchmarkBulk(b *testing.B) {
	p := newTestPort(b)
	cfg := p.member(b, cluster.Node)
	b.Run("wire", func(b *testing.B) {
		client, server := p.pair(b, Chunks, cfg)
		pump(b, client, server)
	})
	b.Run("tls", func(b *testing.B) {
		l := must(tls.Listen("tcp", "127.0.0.1:0", pkitest.NewMember(b, p.ca, cluster.Node).ServerConfig()))
		defer l.Close()
		client := tls.Client(must(net.Dial("tcp", l.Addr().String())), cfg)
		pump(b, client, must(l.Accept()))
	})
}

func pump(b *testing.B, from, to net.Conn) {
	const size = 1 << 20
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer to.Close()
		for buf := make([]byte, size); ; {
			if _, err := io.ReadFull(to, buf); err != nil {
				return
			}
		}
	}()
	b.SetBytes(size)
	for buf := make([]byte, size); b.Loop(); {
		must(from.Write(buf))
	}
	from.Close()
	<-done
}
