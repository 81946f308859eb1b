package scheduler

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"spate/internal/cluster"
	"spate/iplib"
)

// crowd sends 10,000 downloads through three coordinators, while reports of
// little or no traffic arrive, and returns each node's count for its capacity.
func crowd(w *world, capacities []int64, bytes int64, gap time.Duration) (shares []float64) {
	coordinators := []*world{w, newWorld(w.t), newWorld(w.t)}
	id := func(i int) cluster.MemberID { return cluster.MemberID(fmt.Sprint(i % len(capacities))) }
	for _, c := range coordinators {
		for i, capacity := range capacities {
			c.add(id(i), "telecom", "", func(n *Node) { n.Capacity = capacity })
		}
	}
	counts := map[string]int{}
	for i := range 10_000 {
		c := coordinators[i%3]
		counts[c.ask(demand(telecomGD, bytes))]++
		if i%50 == 0 {
			for _, c := range coordinators {
				c.busy(id(i/50), float64(i%3)/1000)
			}
		}
		time.Sleep(gap)
	}
	for i, capacity := range capacities {
		shares = append(shares, float64(counts[string(id(i))])/float64(capacity))
	}
	return shares
}

func TestABurstOverThreeCoordinatorsLoadsNodesInProportion(t *testing.T) {
	for _, capacities := range [][]int64{
		slices.Repeat([]int64{gigabit}, 12), slices.Repeat([]int64{10 * gigabit}, 40), {gigabit / 2, gigabit, 2 * gigabit, 10 * gigabit},
	} {
		for _, bytes := range []int64{0, 16 << 10, 1 << 20, large} {
			for _, gap := range []time.Duration{0, 300 * time.Microsecond} {
				inWorld(t, func(w *world) {
					shares := crowd(w, capacities, bytes, gap)
					if spread := slices.Max(shares)/slices.Min(shares) - 1; spread > 0.05 || math.IsNaN(spread) {
						w.t.Errorf("%d nodes, %d bytes, every %v: they differ by %.1f%%", len(capacities), bytes, gap, 100*spread)
					}
				})
			}
		}
	}
}

func TestOnlyLargeFilesSpillOverBeforeAReportShowsThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("own", "telecom", "", func(n *Node) { n.Capacity = gigabit / 10 })
		w.add("other", "unicom", "")
		if counts := w.burst(10_000, telecomGD, 256<<10); counts["other"] > 0 {
			w.t.Errorf("small files: %v", counts)
		}
		if counts := w.burst(50, telecomGD, large); counts["own"] == 0 || counts["other"] < 40 {
			w.t.Errorf("large files: %v", counts)
		}
		time.Sleep(3 * time.Second)
		if got := w.ask(demand(telecomGD, large)); got != "own" {
			w.t.Errorf("afterwards: %s", got)
		}
	})
}

func BenchmarkChooseAmong1000Nodes(b *testing.B) {
	for _, c := range []struct {
		name    string
		bytes   int64
		lacking int
	}{{"idle", 1, 0}, {"full", large, 0}, {"some filling", 1, 10}, {"all fetching", 1, 1000}} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b)
			for i := range 1000 {
				id := cluster.MemberID(fmt.Sprint(i))
				w.add(id, []iplib.Carrier{"telecom", "unicom", "mobile"}[i%3], []iplib.Region{"CN-GD", "CN-BJ", "CN-SH", "US"}[i%4])
				w.fleet.byID[id].silentAt = time.Now().Add(time.Hour)
				if i < c.lacking {
					w.SetProgress(id, 10, seven, nil)
				}
			}
			d := demand(telecomGD, c.bytes)
			d.Nodes = 5
			for b.ReportAllocs(); b.Loop(); {
				if len(w.Choose(b.Context(), d)) == 0 {
					b.Fatal("no node")
				}
			}
		})
	}
}
