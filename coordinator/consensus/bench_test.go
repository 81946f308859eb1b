package consensus

import "testing"

func BenchmarkFoundAndLead(b *testing.B) {
	for b.Loop() {
		g := newGroup(b, 1, defaults)
		g.kill(g.leader())
	}
}

// BenchmarkFollowerLag times from the return of Apply until every follower has
// applied the entry.
func BenchmarkFollowerLag(b *testing.B) {
	g := newGroup(b, 3, defaults)
	for b.Loop() {
		b.StopTimer()
		want := len(g.apply("a").fsm.list())
		b.StartTimer()
		for _, m := range g.members {
			g.waitFor("the entry", func() bool { return len(m.fsm.list()) == want })
		}
	}
}

// BenchmarkFailover times from a leader's death until the next commit.
func BenchmarkFailover(b *testing.B) {
	g := newGroup(b, 3, defaults)
	for b.Loop() {
		old := g.apply("a")
		g.kill(old)
		g.apply("a")
		b.StopTimer()
		g.start(old)
		g.converge("a")
		b.StartTimer()
	}
}
