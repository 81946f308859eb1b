package consensus

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noTimers rules out raft's own timers as the cause of what a test sees.
func noTimers(c *raft.Config) {
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout, c.CommitTimeout = time.Hour, time.Hour, time.Hour, time.Hour
}

func TestSoleVoterLeadsAtOnceAndKeepsItsLog(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1, noTimers)
	m := g.apply("a")
	g.kill(m)
	g.start(m)
	if got, err := g.leader().Apply(t.Context(), []byte("b")); got != 2 || err != nil {
		t.Errorf("Apply = %v, %v", got, err)
	}
	if _, err := m.Apply(t.Context(), make([]byte, 1<<20)); err == nil || errors.Is(err, ErrUncertain) {
		t.Errorf("a huge entry: %v", err)
	}
	if err := m.Remove(t.Context(), m.id); err == nil || errors.Is(err, ErrUncertain) {
		t.Errorf("removing the only voter: %v", err)
	}
	if s := m.Stats(); s.Term != 2 || s.CommitIndex == 0 || s.LastContact.IsZero() {
		t.Errorf("Stats = %+v", s)
	}
}

func TestFollowersApplyWithoutWaitingForATimer(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, noTimers)
	var want []string
	for _, entry := range []string{"a", strings.Repeat("b", 256<<10), "c"} {
		g.apply(entry)
		want = append(want, entry)
		g.converge(want...)
	}
	follower := g.members[1]
	if _, err := follower.Apply(t.Context(), []byte("d")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Apply on a follower: %v", err)
	}
	if id, _ := follower.Leader(); id != g.members[0].id {
		t.Errorf("the follower's leader is %q", id)
	}
}

func TestLeaderHandsOverToALiveVoter(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, noTimers)
	g.kill(g.members[1])
	old := g.apply("a")
	g.waitFor("a hand-over", func() bool { // One try may run out of time on a busy machine.
		old.HandOver(old.voters())
		return g.members[2].raft.State() == raft.Leader
	})
	g.apply("b")
	g.converge("a", "b")
}

func TestSurvivorsElectALeaderAndTheDeadOneReturns(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, defaults)
	old := g.apply("a")
	g.kill(old)
	g.apply("b")
	g.start(old)
	g.converge("a", "b")
}

func TestMovedFollowerCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, func(c *raft.Config) { c.TrailingLogs = 1 })
	away := g.running(g.apply("a"))[0]
	g.kill(away)
	for _, entry := range []string{"b", "c", "d", "e"} {
		g.apply(entry)
	}
	g.converge("a", "b", "c", "d", "e")
	for _, m := range g.running(nil) {
		g.check(m.raft.Snapshot().Error())
	}
	g.start(away)
	g.apply("f")
	g.converge("a", "b", "c", "d", "e", "f")
	if !away.fsm.restored.Load() {
		t.Error("no snapshot was sent")
	}
}

func TestLostMajorityStopsWritesUntilRecover(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, defaults)
	last := g.apply("a")
	for _, m := range g.running(last) {
		g.kill(m)
	}
	if _, err := last.Apply(t.Context(), []byte("a")); !errors.Is(err, ErrUncertain) && !errors.Is(err, ErrNotLeader) {
		t.Errorf("Apply without a majority: %v", err)
	}
	if err := last.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Verify without a majority: %v", err)
	}
	g.kill(last)
	g.check(Recover(last.dir, last.self.ID(), new(listFSM)))
	g.start(last)
	g.apply("b")
	g.converge("a", "b")
	if got := last.Servers(); !slices.Equal(got, []Server{{last.id, true}}) {
		t.Errorf("Servers = %v", got)
	}
	if err := Recover(t.TempDir(), last.id, new(listFSM)); err == nil {
		t.Error("recovered an empty directory")
	}
}

func TestLeadRunsOnceForEachSpell(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2, noTimers)
	m, other := g.apply("a"), g.members[1]
	spells := make(chan context.Context, 10)
	var leading sync.WaitGroup
	leading.Go(func() {
		m.Lead(t.Context(), func(ctx context.Context, term uint64) {
			if term != m.Term() {
				t.Errorf("a spell for term %d in term %d", term, m.Term())
			}
			spells <- ctx
		})
	})
	pass := func(from, to *member) {
		g.waitFor("a hand-over", func() bool { from.HandOver(from.voters()); return to.raft.State() == raft.Leader })
	}
	first := <-spells
	pass(m, other)
	<-first.Done()
	g.apply("b")
	pass(other, m)
	second := <-spells
	if got := m.fsm.list(); second.Err() != nil || !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the second spell began with %v, %v", got, second.Err())
	}
	g.kill(m)
	leading.Wait()
	if second.Err() == nil || len(spells) > 0 {
		t.Errorf("after Close: %v, and %d more spells", second.Err(), len(spells))
	}
}

func TestLearnerThatIsBehindGetsNoVote(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 1, defaults)
	leader, learner := g.apply("a"), g.add()
	id := learner.id
	g.kill(learner)
	g.check(leader.AddLearner(t.Context(), id))
	g.check(leader.AddLearner(t.Context(), leader.id))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := leader.Promote(ctx, id); !errors.Is(err, context.DeadlineExceeded) || !slices.Equal(leader.Servers(), []Server{{leader.id, true}, {id, false}}) {
		t.Errorf("Promote = %v, leaving %v", err, leader.Servers())
	}
	g.check(leader.Remove(t.Context(), id))
	if err := leader.Promote(t.Context(), id); err == nil || len(leader.Servers()) != 1 {
		t.Errorf("Promote after Remove = %v, leaving %v", err, leader.Servers())
	}
}

func TestLearnerCannotVouchForALeader(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2, noTimers)
	leader := g.leader()
	g.check(leader.AddLearner(t.Context(), g.add().id))
	g.apply("a")
	g.converge("a")
	g.kill(g.members[1])
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := leader.Verify(ctx); err == nil {
		t.Error("one voter of two passed Verify")
	}
}

func TestRefusalCutsOpenConnections(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 2, noTimers)
	leader := g.apply("a")
	g.refused.Store(leader.id, true)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := leader.Apply(ctx, []byte("b")); !errors.Is(err, ErrUncertain) {
		t.Errorf("Apply by a refused leader: %v", err)
	}
	g.refused.Clear()
	g.converge("a", "b")
}

func TestRepeatedMessagesAreLoggedOnce(t *testing.T) {
	var out bytes.Buffer
	logger := newLogger(t.Context(), slog.New(slog.NewTextHandler(&out, nil)))
	for range 100 {
		logger.Error("failed to heartbeat to", "peer", "x")
		logger.Info("chatter")
	}
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "peer=x") {
		t.Errorf("logged %q", got)
	}
}
