package fsm

import (
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

func TestRollbackPassesOverARemovedVersionToTheOneBeforeIt(t *testing.T) {
	for _, purge := range []bool{false, true} {
		w := newWorld(t)
		for range 3 {
			w.put("a", 0)
		}
		w.must(rollback("a", 0)) // 3 was bad
		w.put("a", 0)
		w.must(remove(&pb.RemoveRequest{Name: "a", Version: 2, Purge: purge}))
		w.must(rollback("a", 0))
		w.wantLive("a", 1)
	}
}

func TestRollbackEndsAfterAnOldVersionWasPromotedAgain(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		w.put("a", 0)
	}
	w.must(promote(&pb.PromoteRequest{Name: "a", Version: 2}))
	for _, want := range []uint64{3, 1} {
		w.must(rollback("a", 0))
		w.wantLive("a", want)
	}
	w.refused(rollback("a", 0), "no earlier version")
}

func TestUndoingARemovalLeavesAnotherVersionsExpiryInForce(t *testing.T) {
	w := newWorld(t)
	w.must(commit(&pb.CommitRequest{Upload: w.upload("a", 0), Expire: durationpb.New(time.Hour)}))
	w.put("a", 0)
	w.must(remove(&pb.RemoveRequest{Name: "a"}))
	w.pass(2 * time.Hour)
	w.must(rollback("a", 0))
	w.wantLive("a", 2)
	if _, served := w.s.Resolve("a", 1, w.now); served {
		t.Fatal("version 1 is served after its expiry")
	}
}

func TestPrivacyOutlivesARemovalAboveOrUnderTheName(t *testing.T) {
	for _, names := range [][2]name.Path{{"t", "t/build"}, {"t/build", "t"}} {
		w, was, is := newWorld(t), names[0], names[1]
		put := func(n name.Path, privacy pb.Privacy, want bool) {
			t.Helper()
			w.must(commit(&pb.CommitRequest{Upload: w.upload(n, 2), Privacy: privacy}))
			if got := w.s.Release(n).Private; got != want {
				t.Fatalf("%v: after a put to %s with %v, private is %t", names, n, privacy, got)
			}
			w.must(remove(&pb.RemoveRequest{Name: string(n)}))
		}
		var unsaid pb.Privacy
		put(was, pb.Privacy_PRIVACY_PRIVATE, true)
		put(is, unsaid, true)
		put(is, pb.Privacy_PRIVACY_PUBLIC, false)
		put(is, unsaid, false)
		put("t2", unsaid, false)
	}
}

func TestPurgeReclaimsAnInterruptedFirstPut(t *testing.T) {
	w := newWorld(t)
	id := w.upload("a", 0)
	purge := remove(&pb.RemoveRequest{Name: "a", Purge: true})
	w.refused(purge, "no release")
	w.must(&pb.Command{Op: &pb.Command_SetIdle{SetIdle: &pb.SetIdle{Upload: id, Idle: true}}})
	w.must(purge)
	if w.s.Upload(cluster.ContentID(id)) != nil {
		t.Fatal("the upload is still there")
	}
}

// Whatever the order of commands, replicas agree and the catalog makes sense.
func TestRandomCommandsKeepTheInvariants(t *testing.T) {
	names := []name.Path{"t", "t/a", "t/a/b", "u"}
	for seed := range uint64(20) {
		w, rng := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		var open []uint64
		for range 400 {
			n := names[rng.IntN(len(names))]
			number := rng.Uint64N(2) * (w.s.Release(n).GetLastNumber() - min(rng.Uint64N(4), w.s.Release(n).GetLastNumber()))
			var cmd *pb.Command
			switch roll := rng.IntN(16); {
			case roll < 4:
				if _, _, err := Place(w.s, n); err == nil {
					open = append(open, w.upload(n, rng.Int64N(4)))
				}
				continue
			case roll < 9 && len(open) > 0:
				expire := durationpb.New(time.Duration(rng.IntN(4)/3) * time.Hour)
				cmd, open = commit(&pb.CommitRequest{Upload: open[0], Stage: rng.IntN(4) == 0, Expire: expire}), open[1:]
			case roll < 11:
				cmd = promote(&pb.PromoteRequest{Name: string(n), Version: number, At: timestamppb.New(w.now.Add(time.Duration(rng.IntN(2)) * time.Hour))})
			case roll < 13:
				cmd = rollback(string(n), number)
			case roll < 15:
				cmd = remove(&pb.RemoveRequest{Name: string(n), Version: number, Purge: rng.IntN(4) == 0})
			default:
				w.pass(time.Duration(rng.IntN(30)) * time.Hour)
				w.checkInvariants()
				continue
			}
			before := w.s
			w.try(cmd)
			if again, _ := Decide(before, cmd); again != nil && !proto.Equal(before.Apply(again).Diff(w.s), &pb.Change{Seq: again.Seq}) {
				t.Fatalf("seed %d: %v had two results", seed, cmd)
			}
			w.checkInvariants()
		}
	}
}

func (w *world) checkInvariants() {
	w.Helper()
	for r := range w.s.Releases("", "") {
		n := name.Path(r.Name)
		if live := w.s.Live(n); r.Live != 0 && (live == nil || live.RemovedAt != nil) {
			w.Fatalf("%v is live as %v", r, live)
		}
		if v := w.s.Version(n, cluster.Version(r.Schedule.GetVersion())); r.Schedule != nil && (v == nil || v.RemovedAt != nil) {
			w.Fatalf("%v waits for %v", r, v)
		}
		if w.s.Occupied(n) && checkNothingUnder(w.s, n) != nil {
			w.Fatalf("a release is under %s", n)
		}
		for v := range w.s.Versions(n) {
			if live := v.LiveAt != nil && v.RetiredAt == nil; live != (v.Number == r.Live) || catalog.Staged(v) && v.Purged {
				w.Fatalf("%v has %v", r, v)
			}
			for steps := r.LastNumber; v.Previous != 0; steps-- {
				if v = w.s.Version(n, cluster.Version(v.Previous)); v == nil || steps == 0 {
					w.Fatalf("the way back through %s is broken, or has no end", n)
				}
			}
		}
	}
}
