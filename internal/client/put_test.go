package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/chunk"
	"spate/internal/manifest"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
	"spate/proto/pb"
)

// payload is a chunk that does not shrink, and a short one that does.
var payload = slices.Concat(packtest.Random(1, chunk.MaxSize), fmt.Append(nil, packtest.Random(2, 100_000)))

func stdin() pack.Source { return pack.Stream(bytes.NewReader(payload), -1) }

// A fault strikes the leader, and returns what its current call gets.
type fault func(context.Context, *fakeMember) error

func depose(_ context.Context, m *fakeMember) error {
	m.leader.Store(m.members[1])
	return redirect(m.members[1])
}

func kill(ctx context.Context, m *fakeMember) error {
	m.leader.Store(m.members[1])
	go m.kill()
	return hang(ctx, m)
}

func freeze(ctx context.Context, m *fakeMember) error {
	m.frozen.Store(true)
	m.leader.Store(m.members[1])
	return hang(ctx, m)
}

func hang(ctx context.Context, _ *fakeMember) error {
	<-ctx.Done()
	return ctx.Err()
}

func refuse(code codes.Code) fault {
	return func(context.Context, *fakeMember) error { return status.Error(code, "refused") }
}

// failAt has strike hit the nth call of method.
func (f *fakeCluster) failAt(method string, n int32, strike fault) {
	var calls atomic.Int32
	f.before = func(ctx context.Context, m *fakeMember, called string) error {
		if called == method && calls.Add(1) == n {
			return strike(ctx, m)
		}
		return nil
	}
}

func TestAPutSendsOnlyWhatIsNew(t *testing.T) {
	f := newFakeCluster(t)
	c, size := f.client(t, 0), int64(len(payload))
	dry, err := c.Put(t.Context(), stdin(), PutOptions{Name: "f", DryRun: true})
	if err != nil || dry.Outcome != nil || f.count("PutChunk")+f.count("Commit") != 0 {
		t.Fatalf("a dry run made the calls %v: %v", f.calls, err)
	}
	var last Progress
	r, err := c.Put(t.Context(), stdin(), PutOptions{Name: "f", OnProgress: func(p Progress) { last = p }})
	must(t, err)
	if r.SHA256 != sha256.Sum256(payload) || r.NewBytes != size || r.SentBytes > size-100_000 || r.SentBytes != dry.SentBytes || !r.Spread.Ready {
		t.Errorf("the receipt is %+v, and the dry run's %+v", r, dry)
	}
	if want := (Progress{Total: size, Read: size, Sent: size, Spread: r.Spread}); last != want {
		t.Errorf("progress ended at %+v", last)
	}
	if r, err = c.Put(t.Context(), stdin(), PutOptions{Name: "f"}); err != nil || r.Reused != size || r.SentBytes != 0 || f.count("PutChunk") != 2 {
		t.Errorf("again, the receipt is %+v: %v", r, err)
	}
}

func TestAPutSurvivesLosingTheLeaderAtAnyStep(t *testing.T) {
	for how, strike := range map[string]fault{"deposed": depose, "killed": kill, "frozen": freeze} {
		for _, method := range []string{"Begin", "Attend", "PutChunk", "Seal", "Commit"} {
			t.Run(how+" at "+method, func(t *testing.T) {
				t.Parallel()
				f := newFakeCluster(t)
				f.failAt(method, 1, strike)
				c := f.client(t, 0)
				if how == "frozen" {
					c.servers.timing.silence = 300 * time.Millisecond
				}
				r, err := c.Put(t.Context(), stdin(), PutOptions{Name: "f"})
				must(t, err)
				f.mu.Lock()
				defer f.mu.Unlock()
				if r.NewBytes != r.Size || f.sealed.Digest() != sha256.Sum256(payload) || f.calls[method] < 2 || len(f.requests) != 1 || !f.requests[r.RequestID] {
					t.Errorf("the receipt is %+v, after %v under the keys %v", r, f.calls, f.requests)
				}
			})
		}
	}
}

func TestAnAbortedCommitIsSealedAgain(t *testing.T) {
	f := newFakeCluster(t)
	f.failAt("Commit", 1, refuse(codes.Aborted))
	_, err := f.client(t, 0).Put(t.Context(), stdin(), PutOptions{Name: "f"})
	if err != nil || f.count("Seal") != 2 || f.count("Attend") != 2 || f.count("PutChunk") != 2 {
		t.Errorf("made the calls %v: %v", f.calls, err)
	}
}

func TestNowDoesNotWaitForTheSpread(t *testing.T) {
	f := newFakeCluster(t)
	f.failAt("Attend", 1, hang)
	r, err := f.client(t, 0).Put(t.Context(), stdin(), PutOptions{Name: "f", Now: true})
	if err != nil || r.Outcome.Event.Kind != pb.Event_PUBLISH {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestAVersionThatStaysStagedIsAnErrorWithAReceipt(t *testing.T) {
	f := newFakeCluster(t)
	f.held = "it was rolled back"
	r, err := f.client(t, 0).Put(t.Context(), stdin(), PutOptions{Name: "f"})
	if staged, ok := errors.AsType[*StagedError](err); !ok || r == nil || *staged != (StagedError{"f", 3, f.held}) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestAFailedPutIsAbandoned(t *testing.T) {
	type put struct {
		*fakeCluster
		client  *Client
		source  pack.Source
		options PutOptions
		cancel  func()
	}
	idle, w := io.Pipe()
	defer w.Close()
	for want, spoil := range map[string]func(*put){
		"has SHA-256": func(p *put) { p.options.SHA256 = &manifest.Digest{1} },
		"refused":     func(p *put) { p.failAt("PutChunk", 2, refuse(codes.ResourceExhausted)) },
		"has not stored chunk": func(p *put) {
			p.client.timing.stall = 50 * time.Millisecond
			p.failAt("PutChunk", 1, hang)
		},
		"refused while stdin is idle": func(p *put) {
			p.source = pack.Stream(idle, -1)
			p.failAt("Attend", 1, refuse(codes.NotFound))
		},
		"context canceled": func(p *put) {
			p.failAt("Attend", 1, func(ctx context.Context, m *fakeMember) error {
				p.cancel()
				return hang(ctx, m)
			})
		},
	} {
		t.Run(want, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f := newFakeCluster(t)
			p := put{f, f.client(t, 0), stdin(), PutOptions{Name: "f"}, cancel}
			p.client.timing.goodbye = time.Minute
			spoil(&p)
			_, err := p.client.Put(ctx, p.source, p.options)
			want, _, _ = strings.Cut(want, " while")
			if err == nil || !strings.Contains(err.Error(), want) || f.count("Abandon") != 1 || f.count("Commit") != 0 {
				t.Errorf("got %v", err)
			}
		})
	}
}
