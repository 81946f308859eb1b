package scheduler

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/manifest"
	_ "spate/internal/seeded"
	"spate/iplib"
	"spate/proto/pb"
)

var seven = []cluster.ContentID{7}

func TestAClientMovesThroughTheFiveStepsAndBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("gd1", "telecom", "CN-GD")
		w.add("gd2", "telecom", "CN-GD")
		w.add("bj", "telecom", "CN-BJ")
		w.add("other", "unicom", "CN-BJ")
		w.expect(telecomGD, CarrierLow, "gd1", "gd2")
		w.expect(telecomBJ, CarrierLow, "bj")
		w.expect(unicomBJ, CarrierLow, "other")
		w.expect(stranger, AnyLow, "gd1", "gd2", "bj", "other")
		w.busy("gd1", 0.3)
		w.expect(telecomGD, CarrierLow, "gd2")
		w.busy("gd1", 0.6)
		w.busy("gd2", 0.95)
		w.expect(telecomGD, CarrierLow, "bj")
		w.busy("bj", 0.8)
		w.expect(telecomGD, CarrierMedium, "gd1", "bj")
		if counts := w.burst(300, telecomGD, 1); counts["gd1"] < 198 || counts["gd1"] > 202 {
			w.t.Errorf("got %v; want twice as many where twice as much is spare", counts)
		}
		w.busy("gd1", 1)
		w.busy("bj", 1)
		w.expect(telecomGD, AnyLow, "other")
		w.busy("other", 0.6)
		w.expect(telecomGD, AnyMedium, "other")
		w.busy("other", 1)
		w.expect(telecomGD, AllFull, "gd1", "gd2", "bj", "other")
		w.busy("gd2", 0)
		w.expect(telecomGD, CarrierLow, "gd2")

		for _, id := range []cluster.MemberID{"gd1", "gd2", "bj", "other"} {
			w.SetProgress(id, 10, seven, nil)
		}
		w.expect(telecomGD, Fetching, "gd2")
		w.SetProgress("other", 10, nil, seven)
		w.expect(telecomGD, AllFull, "other")
		w.RemoveNode("other")
		for _, id := range []cluster.MemberID{"gd1", "gd2", "bj"} {
			w.Report(id, &pb.Load{Trouble: "disk full"}, time.Now())
		}
		w.expect(telecomGD, Coordinator, "")
	})
}

func TestUnhealthyNodesGetNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("silent", "", "")
		time.Sleep(silentAfter)
		w.add("good", "", "")
		w.add("drained", "", "", func(n *Node) { n.Draining = true })
		w.add("deaf", "", "")
		w.SetAnswering("deaf", false)
		w.expect(stranger, AnyLow, "good") // unknown does not match unknown
		w.busy("silent", 0)
		w.SetAnswering("deaf", true)
		w.add("drained", "", "")
		w.expect(stranger, AnyLow, "good", "silent", "deaf", "drained")
	})
}

func TestANodeMayNameTheClientsAutonomousSystem(t *testing.T) {
	w := newWorld(t)
	source, err := iplib.Parse([]byte("1.0.0.0/24,4134,CHINANET\n"), iplib.Options{})
	if err != nil {
		t.Fatal(err)
	}
	w.SetTable(iplib.Build(iplib.Named{Source: source}))
	w.add("as", "AS4134", "")
	w.add("other", "AS1", "")
	if where := w.Where(netip.MustParseAddr(telecomGD), nil, nil, w.fleet.byID["as"].silentAt.Add(-time.Second)); !strings.HasPrefix(where.Steps[0], "1. on") || where.Node != "as" {
		t.Errorf("got %v", where)
	}
}

func TestDownloadsWaitForALaggingNodeButNotForAStuckOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("n", "", "")
		takes := func(want string, wait time.Duration) {
			w.t.Helper()
			began := time.Now()
			if got := w.ask(demand(stranger, 1)); got != want || time.Since(began) != wait {
				w.t.Errorf("got %q after %v, want %q after %v", got, time.Since(began), want, wait)
			}
		}
		w.SetProgress("n", 9, nil, nil)
		time.AfterFunc(5*time.Millisecond, func() { w.SetProgress("n", 10, nil, nil) })
		takes("n", 5*time.Millisecond)
		w.SetProgress("n", 9, nil, nil)
		takes("", feedWait)
		takes("", 0)
	})
}

func TestClientsGetOnlyAddressesThatTheyCanUse(t *testing.T) {
	inWorld(t, func(w *world) {
		gets := func(client, want string, secure, remote bool) {
			w.t.Helper()
			d := demand(client, 1)
			d.Secure, d.Remote = secure, remote
			if got := w.ask(d); got != want {
				w.t.Errorf("%s was sent to %q, want %q", client, got, want)
			}
		}
		w.add("n", "", "", at("http://127.0.0.1:1"))
		gets("::1", "127.0.0.1:1", false, false)
		gets("2001:db8::1", "127.0.0.1:1", false, false)
		gets("10.0.0.9", "", false, true)
		w.add("n", "", "", at("http://10.0.0.1"))
		gets(stranger, "10.0.0.1", false, true)
		gets("2001:db8::1", "", false, true)
		gets(stranger, "", true, true)
		w.add("n", "", "", at("https://n.example/", "http://10.0.0.1", "http://192.0.2.1", "http://[2001:db8::2]"))
		gets("::ffff:"+stranger, "192.0.2.1", false, true)
		gets("100.64.0.9", "10.0.0.1", false, true)
		gets("2001:db8::1", "[2001:db8::2]", false, true)
		gets("10.0.0.9", "https://n.example", true, true)
		w.add("inner", "", "", at("http://10.0.0.2"))
		w.RemoveNode("n")
		gets(stranger, "", false, true)
	})
}

func TestMirrorsStayOnTheCarrierUnlessFallbacksAreAskedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("near", "telecom", "CN-GD")
		w.add("far", "telecom", "CN-BJ")
		w.add("other", "unicom", "CN-GD")
		w.add("full", "telecom", "CN-GD")
		w.busy("full", 1)
		d := demand(telecomGD, 1)
		d.Nodes = 5
		links := w.ask(d)
		d.Fallbacks = true
		all := w.ask(d)
		w.RemoveNode("far")
		d.Fallbacks = false
		if got := links + "," + all + "," + w.ask(d); got != "near far,near far other full,near other" {
			w.t.Errorf("got %s", got)
		}
	})
}

func TestLoadIsTheScarcestResource(t *testing.T) {
	inWorld(t, func(w *world) {
		is := func(want float64) {
			w.t.Helper()
			if got := w.Utilisation("a", time.Now()); got < want-0.01 || got > want+0.01 {
				w.t.Errorf("utilisation is %.3f, want %.3f", got, want)
			}
		}
		inOneIDC := func(n *Node) { n.IDC = "idc" }
		w.add("a", "", "", inOneIDC)
		w.burst(10, stranger, large)
		is(10.0 * expectedRate / gigabit)
		time.Sleep(5 * expectFor)
		is(0)
		w.Report("a", &pb.Load{DownloadRate: gigabit / 10, DiskWait: 0.7}, time.Now())
		is(0.7)
		w.Report("a", &pb.Load{OpenDownloads: gigabit / minimumRate}, time.Now())
		is(1)
		w.add("b", "", "", inOneIDC)
		w.busy("a", 0.1)
		w.busy("b", 0.3)
		w.settings = &catalog.Settings{IDCs: map[cluster.IDC]catalog.IDCSettings{"idc": {Uplink: gigabit / 2}}}
		is(0.8)
		w.RemoveNode("b")
		is(0.2)
	})
}

func TestWhereExplainsAndChangesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.add("a", "telecom", "CN-GD")
		w.add("b", "telecom", "CN-GD")
		w.add("c", "unicom", "")
		w.busy("a", 1)
		w.SetProgress("b", 10, seven, nil)
		where := w.Where(netip.MustParseAddr(telecomGD), &target, &manifest.File{Size: large}, time.Now())
		got := fmt.Sprint(where.Carrier, " ", where.RegionFrom, " ", where.Url, " ", where.Steps[2])
		for _, c := range where.Candidates {
			got += "; " + c.Name + " " + c.Verdict
		}
		const want = "telecom list http://c/-/v/1/f 3. on any carrier, nearest region first, the least loaded: c; c chosen; a full; b lacks part of the version"
		if got != want || w.Utilisation("c", time.Now()) != 0 || w.Redirects()[AnyLow] != 0 {
			w.t.Errorf("got %s", got)
		}
		if where := w.Where(netip.MustParseAddr(telecomGD), nil, nil, time.Now()); where.Node != "b" {
			w.t.Errorf("with no path: got %v", where)
		}
	})
}

// naiveRank orders nodes by the rules alone: lower is better.
func naiveRank(n *node, place iplib.Place) int {
	rank, share := 0, n.utilisation()
	if n.lacks(7) {
		rank = 1000
	}
	switch {
	case !n.healthy(time.Now()):
		return 9999
	case share >= fullLoad:
		return rank + 200
	case !n.on(place):
		rank += 100
	}
	if share >= mediumLoad {
		return rank + 10
	}
	return rank + place.Region.Distance(n.Region)
}

func TestTheChoiceIsAmongTheBestByANaiveRanking(t *testing.T) {
	table()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(nil)
			for range 60 {
				id := cluster.MemberID(fmt.Sprint(rapid.IntRange(0, 7).Draw(t, "node")))
				switch rapid.IntRange(0, 6).Draw(t, "action") {
				case 0, 1:
					w.add(id, rapid.SampledFrom([]iplib.Carrier{"telecom", "unicom", ""}).Draw(t, "carrier"),
						rapid.SampledFrom([]iplib.Region{"CN-GD", "CN-GX", "CN-BJ", "US", ""}).Draw(t, "region"))
				case 2, 3:
					w.busy(id, float64(rapid.IntRange(0, 11).Draw(t, "tenths"))/10)
				case 4:
					w.SetProgress(id, 10, seven, nil)
				case 5:
					w.SetAnswering(id, rapid.Bool().Draw(t, "answering"))
				case 6:
					w.RemoveNode(id)
				}
				time.Sleep(tick)
				d := demand(rapid.SampledFrom([]string{telecomGD, unicomBJ, stranger}).Draw(t, "client"), 0)
				ranks := []int{9999}
				for _, n := range w.fleet.nodes {
					ranks = append(ranks, naiveRank(n, table().Lookup(d.Client)))
				}
				got := 9999
				if urls := w.Choose(t.Context(), d); urls != nil {
					got = naiveRank(w.fleet.byID[cluster.MemberID(strings.TrimPrefix(urls[0], "http://"))], table().Lookup(d.Client))
				}
				if got != slices.Min(ranks) {
					t.Fatalf("chose a node of rank %d among %v", got, ranks)
				}
			}
		})
	})
}
