package planner

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// script drives a planner by hand. The coordinator is "hq", and a node's IDC is
// the first letter of its name.
type script struct {
	*Planner
	t    testing.TB
	time time.Time
}

func named(id cluster.MemberID) Member {
	if id == "hq" {
		return Member{ID: id}
	}
	return Member{ID: id, IDC: cluster.IDC(id[:1])}
}

func newScript(t testing.TB, nodes ...cluster.MemberID) *script {
	s := &script{New(), t, epoch}
	for _, id := range append(nodes, "hq") {
		s.connect(id)
	}
	return s
}

func (s *script) connect(id cluster.MemberID, holding ...int) {
	s.Join(named(id), s.time)
	for _, c := range holding {
		s.Have(id, chunkID(c))
	}
	s.Ready(id, s.time)
}

func chunkID(i int) chunk.ID { return testRef(i, 0).ID }

func (s *script) publish(id cluster.ContentID, class Class, chunks ...int) {
	s.SetGroup(id, class)
	for _, c := range chunks {
		s.Add(id, testRef(c, chunk.MaxSize))
		s.Have("hq", chunkID(c))
	}
}

// expect plans, and compares the orders with want: "a1<hq:3" has a1 fetch chunk
// 3 from hq, and "-a1<hq:3" cancels that.
func (s *script) expect(want string) {
	s.t.Helper()
	var got []string
	for _, o := range s.Plan(s.time) {
		text := fmt.Sprintf("%s<%s:%d", o.Node, o.Source, o.Chunk[7])
		if o.Cancel {
			text = "-" + text
		}
		got = append(got, text)
	}
	if got := strings.Join(got, " "); got != want {
		s.t.Fatalf("after %v the orders are %q, want %q", s.time.Sub(epoch), got, want)
	}
}

// quietFor lets d pass with no order before its end. each runs every 100 ms.
func (s *script) quietFor(d time.Duration, each ...func()) {
	s.t.Helper()
	for end := s.time.Add(d); s.time.Before(end); {
		s.expect("")
		s.time = s.time.Add(100 * ms)
		for _, f := range each {
			f()
		}
	}
}

func (s *script) move(node, source cluster.MemberID, c int, bytes int64) {
	s.Moving(Transfer{node, source, chunkID(c)}, bytes, s.time)
}

func (s *script) end(node, source cluster.MemberID, c int, bytes int64, outcome Outcome) {
	s.Ended(Transfer{node, source, chunkID(c)}, bytes, outcome, s.time)
}

func (s *script) expectWaits(want ...Wait) {
	s.t.Helper()
	var got []Wait
	for _, idc := range s.Progress(1).IDCs {
		for _, n := range idc.Nodes {
			got = append(got, n.Wait)
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the nodes wait for %q, want %q", got, want)
	}
}

func (s *script) expectInflow(want Inflow) {
	s.t.Helper()
	if group, all := s.Progress(1).IDCs[0].Inflow, s.Traffic().IDCs[0].Inflow; group != want || all != want {
		s.t.Fatalf("inflow is %+v for the group and %+v in all, want %+v", group, all, want)
	}
}

func TestFailedEntryTakesItsRelaysWithItAndBlamesNoNeighbour(t *testing.T) {
	s := newScript(t, "a1", "a2")
	s.publish(1, Live, 1)
	s.expect("a1<hq:1 a2<a1:1")
	s.end("a1", "hq", 1, 100, Failed)
	s.expect("-a2<a1:1 a2<hq:1 a1<a2:1")
	s.end("a2", "a1", 1, 90, Failed)
	s.end("a1", "a2", 1, chunk.MaxSize, Done)
	s.end("a2", "hq", 1, chunk.MaxSize, Done)
	s.expectInflow(Inflow{Entered: chunk.MaxSize + 100, Repeated: 100})
	s.quietFor(time.Second)
	if s.Busy() || s.members["a1"].poor() {
		t.Error("the planner is still busy, or holds the failure against a1")
	}
}

func TestIDCWaitsForANodeThatMayBeReconnecting(t *testing.T) {
	s := newScript(t, "a1", "a2")
	s.Have("a1", chunkID(1))
	s.Leave("a1", s.time)
	s.publish(1, Live, 1, 2)
	s.expect("a2<hq:2")
	s.end("a2", "hq", 2, chunk.MaxSize, Done)
	s.expectWaits(Offline, Neighbour)
	s.quietFor(leaveGrace)
	s.expect("a2<hq:1")
}

func TestNewCoordinatorWaitsForExpectedNodes(t *testing.T) {
	s := newScript(t, "a1", "b1")
	s.Expect(named("a2"), s.time)
	s.Expect(named("b2"), s.time)
	s.publish(1, Live, 1)
	s.quietFor(time.Second)
	s.connect("a2", 1)
	s.expect("a1<a2:1")
	s.quietFor(reportGrace - time.Second)
	s.expect("b1<hq:1")
}

func TestNewLeaderAdoptsRunningTransfers(t *testing.T) {
	s := newScript(t, "a1", "a2", "a3")
	s.move("a1", "a2", 1, 10) // heard before the entry that it hangs on
	s.move("a2", "hq", 1, 20)
	s.publish(1, Live, 1)
	s.expect("a3<a2:1")
}

func TestTransferThatOutlivesASessionIsCountedOnce(t *testing.T) {
	s := newScript(t, "a1")
	s.publish(1, Live, 1)
	s.expect("a1<hq:1")
	s.move("a1", "hq", 1, 100)
	s.Join(named("a1"), s.time)
	s.move("a1", "hq", 1, 200)
	s.Ready("a1", s.time)
	s.expect("")
	s.end("a1", "hq", 1, chunk.MaxSize, Done)
	s.expectInflow(Inflow{Entered: chunk.MaxSize})
}

func TestStalledTransferIsHandedOverButACrawlingOneIsNot(t *testing.T) {
	s := newScript(t, "a1", "a2")
	s.SetState("a2", State{Full: true})
	s.publish(1, Live, 1)
	s.expect("a1<hq:1")
	s.SetState("a2", State{})
	s.expect("a2<a1:1")
	bytes := int64(0)
	report := func() {
		s.move("a1", "hq", 1, bytes)
		s.move("a2", "a1", 1, bytes)
	}
	s.quietFor(time.Minute, func() { bytes++ }, report)
	s.quietFor(stallAfter, report)
	s.expect("-a2<a1:1 -a1<hq:1 a2<hq:1 a1<a2:1")
}

func TestUnansweredOrderGoesToAnotherNode(t *testing.T) {
	s := newScript(t, "a1", "a2")
	s.publish(1, Live, 1)
	s.expect("a1<hq:1 a2<a1:1")
	s.quietFor(stallAfter, func() { s.move("a2", "a1", 1, 0) })
	s.expect("-a2<a1:1 -a1<hq:1 a2<hq:1")
	s.expectWaits(Resting, Transferring)
}

func TestPausedPlannerWaitsForReportsBeforeItJudges(t *testing.T) {
	s := newScript(t, "a1")
	s.publish(1, Live, 1)
	s.expect("a1<hq:1")
	s.quietFor(time.Second)
	s.time = s.time.Add(time.Minute)
	s.expect("")
	s.move("a1", "hq", 1, 1)
	s.quietFor(time.Second)
}

func TestChunkEntersAgainOnlyWhenItsHolderKeepsFailing(t *testing.T) {
	s := newScript(t, "a1")
	s.connect("a2", 1)
	s.publish(1, Live, 1)
	for _, rest := range []time.Duration{300 * ms, 600 * ms} {
		s.expect("a1<a2:1")
		s.end("a1", "a2", 1, 0, Failed)
		s.quietFor(rest)
		s.expectWaits(SourceResting, Nothing)
	}
	s.expect("a1<a2:1")
	s.end("a1", "a2", 1, 0, Failed)
	s.expect("a1<hq:1")
	s.end("a1", "hq", 1, 500, Done)
	s.expectInflow(Inflow{Entered: 500, Repeated: 500})
}

func TestRefusingNodeRestsAndIsProbedWithOneChunk(t *testing.T) {
	for _, outcome := range []Outcome{Refused, Cancelled} {
		s := newScript(t, "a1")
		s.publish(1, Live, 1, 2, 3)
		s.expect("a1<hq:1 a1<hq:2")
		s.end("a1", "hq", 1, 0, outcome)
		s.end("a1", "hq", 2, 0, outcome)
		s.quietFor(300 * ms)
		s.expect("a1<hq:1")
		s.end("a1", "hq", 1, chunk.MaxSize, Done)
		s.expect("a1<hq:2 a1<hq:3")
	}
}

func TestUrgedChunkGoesFirstAndEntersOnce(t *testing.T) {
	s := newScript(t, "a1", "a2")
	s.publish(1, Live, 1, 2, 3, 4, 5)
	s.expect("a1<hq:1 a2<hq:2 a1<a2:2 a2<a1:1")
	for range 1000 {
		s.Urge("a2", chunkID(5), s.time)
		s.Urge("a1", chunkID(5), s.time)
	}
	s.expect("a2<hq:5 a1<a2:5")
}

func TestGroupsGoByClassAndThenByBytesLeft(t *testing.T) {
	s := newScript(t, "a1")
	s.publish(1, Idle, 1)
	s.publish(2, Old, 2)
	s.publish(3, Live, 5, 4, 3)
	s.publish(4, Live, 7, 6)
	s.expect("a1<hq:7 a1<hq:6")
	for _, next := range [][2]int{{7, 5}, {6, 4}, {5, 3}, {4, 2}} {
		s.end("a1", "hq", next[0], chunk.MaxSize, Done)
		s.expect(fmt.Sprint("a1<hq:", next[1]))
	}
	s.end("a1", "hq", 3, chunk.MaxSize, Done)
	s.expect("")
	s.expectWaits(Unwanted)
	s.SetGroup(1, Live)
	s.expect("a1<hq:1")
}

func TestFedIDCFallsBackToTheCentre(t *testing.T) {
	s := newScript(t, "a1", "b1")
	s.SetRoutes([]Route{{From: "b", To: "a"}})
	s.publish(1, Live, 1)
	s.expect("b1<hq:1 a1<b1:1")
	s.end("b1", "hq", 1, 1, Done)
	s.end("a1", "b1", 1, 1, Done)

	s.SetState("b1", State{Full: true})
	s.publish(1, Live, 2)
	s.expect("a1<hq:2")
	s.end("a1", "hq", 2, 1, Done)
	s.expectWaits(Nothing, Full)

	s.SetState("b1", State{})
	s.Leave("b1", s.time)
	s.publish(1, Live, 3)
	s.quietFor(leaveGrace)
	s.expectWaits(Upstream, Offline)
	s.expect("a1<hq:3")
}

func TestBusyAndThinNodesAreNotEntryNodes(t *testing.T) {
	s := newScript(t, "a1", "a3")
	s.SetState("a1", State{Busy: true})
	s.Join(Member{ID: "a2", IDC: "a", Capacity: 10e6}, s.time)
	s.Ready("a2", s.time)
	s.publish(1, Live, 1, 2)
	for _, o := range s.Plan(s.time) {
		if (o.Node == "a3") != (o.Source == "hq") || o.Source != "hq" && o.Source != "a3" {
			t.Errorf("%s fetches from %s", o.Node, o.Source)
		}
	}
}

func TestChunkThatNobodyHoldsBlocksNoOther(t *testing.T) {
	s := newScript(t, "a1")
	s.publish(1, Live, 1, 2)
	s.Lost("hq", chunkID(1))
	s.expect("a1<hq:2")
	s.end("a1", "hq", 2, 1, Done)
	s.expectWaits(NoSource)
	s.Have("hq", chunkID(1))
	s.expect("a1<hq:1")
}

func TestHoldersAndGrid(t *testing.T) {
	s := newScript(t)
	s.connect("a1", 1, 2, 3)
	s.connect("a2", 1)
	s.Leave("a2", s.time)
	s.publish(1, Live, 1, 2, 3, 4, 5, 6)
	if got := s.Holders(chunkID(1)); !slices.Equal(got, []cluster.MemberID{"hq", "a1"}) {
		t.Errorf("holders are %v", got)
	}
	if !s.Holds("a1", chunkID(1)) || s.Holds("a1", chunkID(4)) || s.Holds("a2", chunkID(1)) {
		t.Error("Holds is wrong")
	}
	for cells, want := range map[int][]uint8{3: {255, 127, 0}, 99: {255, 255, 255, 0, 0, 0}, 0: nil} {
		if got := s.Grid(1, cells).Row("a1"); !slices.Equal(got, want) {
			t.Errorf("%d cells are %v, want %v", cells, got, want)
		}
	}
}

// BenchmarkEvent shows that the cost of one report, with its Plan and Progress,
// does not grow with the number of chunks or groups.
func BenchmarkEvent(b *testing.B) {
	for _, c := range []struct{ groups, chunks int }{{1, 8192}, {1, 131072}, {100000, 1}} {
		b.Run(fmt.Sprintf("%d groups of %d", c.groups, c.chunks), func(b *testing.B) {
			var s *script
			var running []Order
			for range b.N {
				if len(running) == 0 {
					b.StopTimer()
					s = newScript(b, "a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4", "c1", "c2", "c3", "c4")
					for i := range c.groups * c.chunks {
						s.publish(cluster.ContentID(1+i/c.chunks), Live, i)
					}
					running = s.Plan(s.time)
					b.StartTimer()
				}
				s.time = s.time.Add(ms)
				s.Ended(running[0].Transfer, chunk.MaxSize, Done, s.time)
				running = append(running[1:], s.Plan(s.time)...)
				s.Progress(1)
			}
		})
	}
}
