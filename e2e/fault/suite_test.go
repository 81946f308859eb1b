//go:build linux

package fault

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
	"spate/e2e/lab"
	"spate/internal/wire"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "what TestSeededFaults draws its faults and payloads from")
	faultsFlag = flag.Int("faults", 2*len(kinds), "how many faults TestSeededFaults causes")
	logsFlag   = flag.String("logs", "", "a directory in which TestSeededFaults saves the daemons' logs")
)

const (
	putsAcknowledged = "puts acknowledged"
	downloadsChecked = "downloads checked"

	// nodesEach is also how many nodes may be hurt at once.
	nodesEach = 2
)

// suite is one run of TestSeededFaults.
type suite struct {
	*world
	kinds   []kind
	servers map[string]*server // by the address of the download port
	ledger  *ledger
	history *history
	figures tally
	putting atomic.Int64 // puts that are running
}

// TestSeededFaults keeps publishers and downloaders at work while, at any time,
// up to one coordinator and two nodes suffer faults. The seed fixes the faults
// and the payloads, but not how the processes interleave.
func TestSeededFaults(t *testing.T) {
	s := newSuite(t)
	s.spate("config", "set", "retain.hold", "45s") // so that collection runs too
	for i, release := range releaseNames {
		s.put(newPayload(s.random(firstPuts, i), release), publish)
	}

	began := time.Now()
	working, stop := context.WithCancel(s.ctx)
	var users, lanes sync.WaitGroup
	users.Go(func() { s.keepDoing(working, puts, 400*time.Millisecond, 12, s.publishOne) })
	users.Go(func() { s.keepDoing(working, reads, 400*time.Millisecond, 4, s.readOne) })
	users.Go(func() { s.keepDoing(working, downloads, 25*time.Millisecond, 200, s.downloadOne) })
	for lane := range 1 + nodesEach {
		lanes.Go(func() { s.fail(s.runLane(lane)) })
	}
	lanes.Wait()
	stopped := time.Now()
	stop()
	users.Wait()

	if !t.Failed() {
		s.converge()
		s.figures.add("ms from the last fault until all was checked as converged", time.Since(stopped).Milliseconds())
		s.survive()
	}
	calls, err := s.history.check()
	s.fail(err)
	s.figures.add("calls in the linearizable history", int64(calls))
	t.Logf("seed %d, %v of faults:\n%s", *seedFlag, stopped.Sub(began).Round(time.Second), &s.figures)
}

func newSuite(t *testing.T) *suite {
	l := layout{coordinators: 3, idcs: 3, nodesEach: nodesEach, network: true, disks: true}
	if err := errors.Join(lab.Available(), disksAvailable()); err != nil && os.Getenv("CI") != "true" {
		t.Logf("some kinds of fault are left out: %v", err)
		l.network, l.disks = lab.Available() == nil, disksAvailable() == nil
	}
	s := &suite{world: newWorld(t, l), servers: map[string]*server{}, ledger: newLedger(), history: newHistory()}
	s.kinds = slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return k.network && !l.network || k.disks && !l.disks })
	for _, d := range s.Daemons() {
		s.servers[d.HTTPAddress()] = &server{Daemon: d}
		if *logsFlag != "" {
			t.Cleanup(func() { s.check(os.WriteFile(filepath.Join(*logsFlag, d.Name+".log"), []byte(d.Log()), 0o600)) })
		}
	}
	return s
}

// stream is a use of the seed.
type stream uint64

const (
	firstPuts stream = iota
	puts
	reads
	downloads
	faults
	rounds
)

// random gives the nth event of a stream its own source, so that what it draws
// does not depend on timing.
func (s *suite) random(of stream, n int) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, *seedFlag, of, n))))
}

func (s *suite) note(format string, args ...any) {
	fmt.Fprintf(s.t.Output(), "%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// fail fails the test, from any goroutine, unless err is nil.
func (s *suite) fail(err error) {
	if err != nil {
		s.note("FAILED: %v", err)
		s.t.Fail()
	}
}

// keepDoing starts do at a steady pace until ctx ends, however slow the cluster
// is, with at most limit running.
func (s *suite) keepDoing(ctx context.Context, of stream, every time.Duration, limit int, do func(*rand.Rand)) {
	var running errgroup.Group
	running.SetLimit(limit)
	for n := 0; wire.Sleep(ctx, every) == nil; n++ {
		running.Go(func() error {
			do(s.random(of, n))
			return nil
		})
	}
	_ = running.Wait()
}

// runLane causes its share of the faults, one after another. Lane 0 has the
// coordinators, and each other lane has one node of every IDC.
func (s *suite) runLane(lane int) error {
	var acknowledged int64 // when the lane's last fault came
	for n := lane; n < *faultsFlag && !s.t.Failed(); n += 1 + nodesEach {
		// Each round of faults has every kind once.
		k := s.kinds[s.random(rounds, n/len(s.kinds)).Perm(len(s.kinds))[n%len(s.kinds)]]
		b := blow{suite: s, rand: s.random(faults, n)}
		// Most end around the election timeout. Some outlast a session's.
		if b.lasts = time.Duration(b.rand.Int64N(int64(2500 * time.Millisecond))); b.rand.IntN(6) == 0 {
			b.lasts += 5 * time.Second
		}
		victim, role, err := s.choose(lane, b.rand)
		if err == nil {
			err = s.awaitWork(acknowledged)
		}
		if err != nil {
			return fmt.Errorf("before fault %d: %w", n, err)
		}
		b.victim, acknowledged = s.servers[victim.HTTPAddress()], s.figures.of(putsAcknowledged)
		s.note("fault %d: %s, %s %s, %v", n, k.name, role, victim.Name, b.lasts.Round(time.Millisecond))
		if err := k.strike(b); err != nil {
			return fmt.Errorf("fault %d: %w", n, err)
		}
		if !victim.Running() {
			return fmt.Errorf("%s died of fault %d", victim.Name, n)
		}
		s.figures.add("faults", 1)
		s.figures.add("faults by kind: "+k.name, 1)
		s.figures.add("faults by victim: "+role, 1)
	}
	return nil
}

// choose picks the leader for half of the coordinators' faults. It first waits
// until the last victim among them is back, so that only a minority is hurt.
func (s *suite) choose(lane int, r *rand.Rand) (victim *harness.Daemon, role string, err error) {
	if lane > 0 {
		return s.Nodes()[r.IntN(len(s.Nodes())/nodesEach)*nodesEach+lane-1], "node", nil
	}
	var leader *harness.Daemon
	err = s.UntilStatus(s.ctx, func(status *harness.Status) error {
		for _, d := range s.Coordinators() {
			if m := d.In(status); !m.Up {
				return fmt.Errorf("%s has not come back", d.Name)
			} else if m.Leader {
				leader = d
			}
		}
		if leader == nil {
			return errors.New("there is no leader")
		}
		return nil
	})
	if r.IntN(2) == 0 {
		return leader, "leader", err
	}
	return without(s.Coordinators(), leader)[r.IntN(2)], "follower", err
}

// awaitWork returns at a moment when a put is running, a download has just
// ended, and more puts than since have been acknowledged.
func (s *suite) awaitWork(since int64) error {
	before := s.figures.of(downloadsChecked)
	return harness.Until(s.ctx, func() error {
		if s.putting.Load() == 0 || s.figures.of(downloadsChecked) == before || s.figures.of(putsAcknowledged) == since {
			return errors.New("the cluster is idle, so a fault would show nothing")
		}
		return nil
	})
}
