package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/proto/pb"
)

// world is a founded cluster and its clock.
type world struct {
	*testing.T
	s       *catalog.State
	now     time.Time
	uploads int
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, s: catalog.New(0), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	w.must(&pb.Command{Op: &pb.Command_Found{Found: &pb.Found{
		Founder: &pb.Member{Id: "c1", Role: "coordinator", Profile: &pb.Profile{Host: "host"}},
		Admin:   &pb.Token{Id: "admin", Role: "admin"},
	}}})
	return w
}

func (w *world) try(cmd *pb.Command) Result {
	w.now = w.now.Add(time.Second)
	cmd.Time = timestamppb.New(w.now)
	change, result := Decide(w.s, cmd)
	if change != nil {
		w.s = w.s.Apply(change)
	}
	return result
}

func (w *world) must(cmd *pb.Command) Result {
	w.Helper()
	result := w.try(cmd)
	if result.Err != nil {
		w.Fatal(result.Err)
	}
	return result
}

func (w *world) refused(cmd *pb.Command, why string) {
	w.Helper()
	if err := w.try(cmd).Err; err == nil || !strings.Contains(err.Error(), why) {
		w.Fatalf("err = %v; want one that says %q", err, why)
	}
}

// upload begins and seals a put of a tree with the given number of files, or
// with 0 of one file.
func (w *world) upload(dest name.Path, files int64, bases ...*pb.Base) uint64 {
	w.Helper()
	release, path, err := Place(w.s, dest)
	if err != nil {
		w.Fatal(err)
	}
	w.uploads++
	u := w.must(&pb.Command{Op: &pb.Command_Begin{Begin: &pb.Upload{
		Key: fmt.Sprint(w.uploads), Release: string(release), Path: string(path), Bases: bases,
	}}}).Upload
	seal := &pb.Seal{Upload: u.Id, Content: &pb.Content{Tree: files > 0, Files: max(files, 1), Size: 100}}
	if path != "" {
		seal.Parent = w.s.Release(release).Live
	}
	w.must(&pb.Command{Op: &pb.Command_Seal{Seal: seal}})
	return u.Id
}

func commit(r *pb.CommitRequest) *pb.Command { return &pb.Command{Op: &pb.Command_Commit{Commit: r}} }

func rollback(n string, v uint64) *pb.Command {
	return &pb.Command{Op: &pb.Command_Rollback{Rollback: &pb.RollbackRequest{Name: n, Version: v}}}
}

func remove(r *pb.RemoveRequest) *pb.Command { return &pb.Command{Op: &pb.Command_Remove{Remove: r}} }

func promote(r *pb.PromoteRequest) *pb.Command {
	return &pb.Command{Op: &pb.Command_Promote{Promote: r}}
}

func (w *world) put(dest name.Path, files int64) *pb.Event {
	w.Helper()
	return w.must(commit(&pb.CommitRequest{Upload: w.upload(dest, files)})).Event
}

// pass lets time go by and does the collection that falls due.
func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	for range 3 {
		for _, c := range Due(w.s, w.now).Collect {
			w.must(&pb.Command{Op: &pb.Command_Collect{Collect: c}})
		}
	}
}

func (w *world) wantLive(n name.Path, want uint64) {
	w.Helper()
	if target, _ := w.s.Resolve(n, 0, w.now); target.Version.GetNumber() != want {
		w.Fatalf("version %d of %s is live; want %d", target.Version.GetNumber(), n, want)
	}
}

func (w *world) wantKept(n name.Path, want ...uint64) {
	w.Helper()
	var got []uint64
	for v := range w.s.Versions(n) {
		got = append(got, v.Number)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		w.Fatalf("%s keeps %v; want %v", n, got, want)
	}
}

func TestARepeatedRequestChangesNothing(t *testing.T) {
	w := newWorld(t)
	cmd := commit(&pb.CommitRequest{Upload: w.upload("a", 0)})
	cmd.RequestKey = "once"
	first, seq := w.must(cmd).Event, w.s.Seq()
	if again := w.must(cmd).Event; again != first || w.s.Seq() != seq {
		t.Fatalf("the repeat gave %v at change %d; want %v at %d", again, w.s.Seq(), first, seq)
	}
}

func TestRollbackNeverReturnsToAVersionThatWasRolledBack(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		w.put("a", 0)
	}
	w.must(rollback("a", 0))
	w.put("a", 0)
	for _, want := range []uint64{2, 1} {
		w.must(rollback("a", 0))
		w.wantLive("a", want)
	}
	w.refused(rollback("a", 0), "no earlier version")
}

func TestRetentionKeepsFiveAndWhateverIsYoungStagedOrReused(t *testing.T) {
	w := newWorld(t)
	w.must(commit(&pb.CommitRequest{Upload: w.upload("a", 0), Stage: true}))
	for range 9 {
		w.put("a", 0)
	}
	w.pass(23 * time.Hour)
	w.wantKept("a", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	reusing := w.upload("b", 0, &pb.Base{Id: w.s.Version("a", 3).Id, Release: "a", Number: 3})
	w.pass(2 * time.Hour)
	w.wantKept("a", 1, 3, 5, 6, 7, 8, 9, 10)
	w.must(&pb.Command{Op: &pb.Command_SetIdle{SetIdle: &pb.SetIdle{Upload: reusing, Idle: true}}})
	w.pass(0)
	w.wantKept("a", 1, 5, 6, 7, 8, 9, 10)
	w.pass(24 * time.Hour)
	w.refused(commit(&pb.CommitRequest{Upload: reusing}), "expired")
}

func TestRemovalAndExpiryCanBeUndoneForADay(t *testing.T) {
	w := newWorld(t)
	w.put("a", 0)
	w.must(commit(&pb.CommitRequest{Upload: w.upload("a", 0), Expire: durationpb.New(time.Hour)}))
	w.pass(2 * time.Hour)
	w.wantLive("a", 0)
	w.must(rollback("a", 0))
	w.pass(48 * time.Hour)
	w.wantLive("a", 2)
	w.must(remove(&pb.RemoveRequest{Name: "a"}))
	w.put("a", 0)
	if _, served := w.s.Resolve("a", 2, w.now); served {
		t.Fatal("a removed version came back with its name")
	}
	w.pass(25 * time.Hour)
	w.wantKept("a", 3)
}

func TestAVersionStaysStagedWhenItsReleaseWasWithdrawnOrWouldShrink(t *testing.T) {
	w := newWorld(t)
	w.put("t", 10)
	w.put("t", 10)
	if e := w.put("t", 4); e.Kind != pb.Event_STAGE || !strings.Contains(e.Detail, "half of its files") {
		t.Fatalf("shrinking gave %v", e)
	}
	spreading := w.upload("t/file", 10)
	w.must(rollback("t", 0))
	if e := w.must(commit(&pb.CommitRequest{Upload: spreading})).Event; !strings.Contains(e.Detail, "rolled back") {
		t.Fatalf("a put across a rollback gave %v", e)
	}
	w.wantLive("t", 1)
	w.refused(promote(&pb.PromoteRequest{Name: "t"}), "several staged versions [3 4]")
	w.refused(rollback("t", 3), "never been live")
}

func TestOfTwoPutsUnderATreeTheSecondMustMergeAgain(t *testing.T) {
	w := newWorld(t)
	w.put("t", 10)
	first, second := w.upload("t/a", 11), w.upload("t/b", 11)
	w.must(commit(&pb.CommitRequest{Upload: first}))
	w.refused(commit(&pb.CommitRequest{Upload: second}), "the tree changed")
}

func TestReleasesNeverNestAndAVersionedURLNeverChangesMeaning(t *testing.T) {
	w := newWorld(t)
	tree := w.upload("t", 10)
	w.put("t/a", 0)
	w.refused(commit(&pb.CommitRequest{Upload: tree}), `"t/a"`)
	w.must(remove(&pb.RemoveRequest{Name: "t/a"}))
	if e := w.must(commit(&pb.CommitRequest{Upload: tree})).Event; e.Version != 2 {
		t.Fatalf("the tree is version %d, but /-/v/1/t/a has been another file", e.Version)
	}
	w.refused(rollback("t/a", 0), "do not nest")
}

func TestAScheduledPromotionHappensOnlyWhileItStands(t *testing.T) {
	w := newWorld(t)
	w.must(commit(&pb.CommitRequest{Upload: w.upload("a", 0), Stage: true}))
	at := w.now.Add(time.Hour)
	w.must(promote(&pb.PromoteRequest{Name: "a", At: timestamppb.New(at)}))
	if chores := Due(w.s, w.now); len(chores.Promotions) > 0 || !chores.Next.Equal(at) {
		t.Fatalf("chores = %+v; want none before %v", chores, at)
	}
	onTime := &pb.PromoteRequest{Name: "a", Version: 1, Scheduled: true}
	w.must(promote(onTime))
	w.wantLive("a", 0)
	w.pass(time.Hour)
	w.must(promote(onTime))
	w.wantLive("a", 1)
}

func TestTheLastAdminAndTheLastCoordinatorStay(t *testing.T) {
	w := newWorld(t)
	w.refused(&pb.Command{Op: &pb.Command_RevokeToken{RevokeToken: &pb.RevokeTokenRequest{Id: "admin"}}}, "no admin token")
	w.refused(&pb.Command{Op: &pb.Command_Leave{Leave: &pb.Leave{Id: "c1", Mark: true}}}, "last coordinator")
}

func TestEachRestoreOfOneBackupNumbersBeyondAllThatWasLost(t *testing.T) {
	w := newWorld(t)
	w.put("a", 0)
	backup := w.s
	for range 2 {
		lostVersion, lostCursor := w.put("b", 0).Version, w.s.Cursor()
		w.s = NewEpoch(backup, "c2", w.now, "restored", &pb.Token{Id: "new"})
		cursor := w.s.Cursor()
		if v := w.put("b", 0).Version; v <= lostVersion || cursor.Seq <= lostCursor.Seq || cursor.Epoch <= lostCursor.Epoch {
			t.Fatalf("version %d at %v follows the lost version %d at %v", v, cursor, lostVersion, lostCursor)
		}
		if !w.s.Removed(cluster.MemberID("c1")) {
			t.Fatal("the lost coordinator could come back")
		}
	}
}

func TestAStagedPublicVersionOpensItsReleaseOnlyWhenItGoesLive(t *testing.T) {
	w := newWorld(t)
	put := func(privacy pb.Privacy, stage bool) {
		w.must(commit(&pb.CommitRequest{Upload: w.upload("a", 0), Privacy: privacy, Stage: stage}))
	}
	wantPrivate := func(when string, want bool) {
		t.Helper()
		if got := w.s.Release("a").Private; got != want {
			t.Fatalf("%s: private is %t", when, got)
		}
	}
	put(pb.Privacy_PRIVACY_PRIVATE, false)
	put(pb.Privacy_PRIVACY_PUBLIC, true)
	wantPrivate("staged", true)
	w.must(promote(&pb.PromoteRequest{Name: "a"}))
	wantPrivate("promoted", false)

	put(pb.Privacy_PRIVACY_PRIVATE, false)
	w.must(rollback("a", 2))
	wantPrivate("rolled back to the version that once opened it", true)

	put(pb.Privacy_PRIVACY_PUBLIC, true)
	put(pb.Privacy_PRIVACY_PRIVATE, false)
	w.must(promote(&pb.PromoteRequest{Name: "a"}))
	wantPrivate("promoted after a later private put", true)
}
