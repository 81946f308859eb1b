package coordinator

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"spate/coordinator/fleet"
	"spate/coordinator/fsm"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/wire"
	"spate/proto/pb"
)

const (
	// idleAfter is how long an upload may go without its client before it stops
	// spreading.
	idleAfter  = 30 * time.Second
	choreRetry = time.Second
)

// reign is one spell of leadership.
type reign struct {
	ctx context.Context

	mu       sync.Mutex
	attended map[uint64]attendance // by upload
}

type attendance struct {
	calls int
	until time.Time // when the last call ended
}

// attend notes that an upload's client is there, until done is called.
func (r *reign) attend(upload uint64) (done func()) {
	step := func(calls int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.attended[upload] = attendance{r.attended[upload].calls + calls, time.Now()}
	}
	step(1)
	return func() { step(-1) }
}

func (r *reign) neglected(u *pb.Upload) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, seen := r.attended[u.Id]
	if !seen {
		r.attended[u.Id] = attendance{until: time.Now()}
	}
	return seen && a.calls == 0 && time.Since(a.until) > idleAfter
}

func (r *reign) forget(gone func(upload uint64) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.attended, func(id uint64, a attendance) bool { return a.calls == 0 && gone(id) })
}

// lead does the leader's work until ctx ends.
func (c *coordinator) lead(ctx context.Context, term uint64) {
	if err := c.found(ctx); err != nil {
		c.Log.Error("cannot found the cluster", "err", err)
		return
	}
	c.Log.Info("leading", "term", term)
	r := &reign{ctx: ctx, attended: map[uint64]attendance{}}
	c.reign.Store(r)
	defer c.reign.Store(nil)
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { c.fleet.Lead(ctx, term) })
	loops.Go(func() { c.keepProfiles(ctx) })
	loops.Go(func() { c.keepVoters(ctx) })
	loops.Go(func() { c.doChores(ctx) })
	loops.Go(func() { c.idleUploads(r) })
}

// try proposes one of the leader's own commands, and logs a failure.
func (c *coordinator) try(ctx context.Context, what string, cmd *pb.Command) bool {
	_, err := c.propose(ctx, cmd)
	if err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot "+what, "err", err)
	}
	return err == nil
}

// keepProfiles writes into the catalog what members say about themselves.
func (c *coordinator) keepProfiles(ctx context.Context) {
	for ctx.Err() == nil {
		arrived := c.fleet.Arrived()
		var retry <-chan time.Time
		for _, said := range c.fleet.Profiles() {
			m := c.Catalog.State().Member(cluster.MemberID(said.Id))
			if m != nil && proto.Equal(m.Profile, fsm.Profile(m, said.Profile)) {
				continue
			}
			if !c.try(ctx, "record a member's profile", &pb.Command{Op: &pb.Command_SetProfile{SetProfile: said}}) {
				retry = time.After(time.Minute)
			}
		}
		select {
		case <-ctx.Done():
		case <-arrived:
		case <-retry:
		}
	}
}

// doChores collects, expires and promotes, each when its time comes.
func (c *coordinator) doChores(ctx context.Context) {
	var vigils map[fleet.Subject]*fleet.Vigil // of the promotions that are overdue
	for ctx.Err() == nil {
		changed, began := c.Catalog.Changed(), time.Now()
		chores := fsm.Due(c.Catalog.State(), began)
		// Due reads the whole catalog, so it gets a small share of the time.
		rest := max(50*time.Since(began), 200*time.Millisecond)
		done := true
		earlier := vigils
		vigils = map[fleet.Subject]*fleet.Vigil{}
		for _, release := range chores.Promotions {
			v := c.Catalog.State().Version(name.Path(release.Name), cluster.Version(release.Schedule.Version))
			if v == nil {
				continue // the change that removed it starts the next round
			}
			subject := versionSubject(v)
			vigils[subject] = cmp.Or(earlier[subject], new(fleet.Vigil))
			done = c.promoteScheduled(ctx, release, v, vigils[subject]) && done
		}
		for _, collect := range chores.Collect {
			done = c.try(ctx, "collect", &pb.Command{Op: &pb.Command_Collect{Collect: collect}}) && done
		}
		wait := time.Hour // in case the clock is set
		if !done {
			wait = choreRetry
		}
		if !chores.Next.IsZero() {
			wait = min(wait, time.Until(chores.Next))
		}
		due := time.After(wait)
		select {
		case <-ctx.Done():
		case <-due:
		case <-changed:
			select {
			case <-ctx.Done():
			case <-due:
			case <-time.After(rest):
			}
		}
	}
}

// promoteScheduled waits, unless it was told not to, until every IDC has the
// version, but no longer than a put would.
func (c *coordinator) promoteScheduled(ctx context.Context, release *pb.Release, v *pb.Version, vigil *fleet.Vigil) bool {
	schedule := release.Schedule
	spread := len(c.lackingIDCs(v)) == 0 || vigil.Look(c.fleet, versionSubject(v), time.Now()).Ready
	if !schedule.Now && (c.fleet.WarmingUp() || !spread) {
		return false
	}
	return c.try(ctx, "promote on schedule", &pb.Command{
		Actor: schedule.Actor,
		Op:    &pb.Command_Promote{Promote: &pb.PromoteRequest{Name: release.Name, Version: schedule.Version, Scheduled: true}},
	})
}

// idleUploads stops the spread of uploads whose clients have gone.
func (c *coordinator) idleUploads(r *reign) {
	for wire.Sleep(r.ctx, idleAfter/10) == nil {
		s := c.Catalog.State()
		for u := range s.Uploads() {
			if u.IdleAt == nil && r.neglected(u) {
				c.try(r.ctx, "set an upload idle", &pb.Command{Op: &pb.Command_SetIdle{SetIdle: &pb.SetIdle{Upload: u.Id, Idle: true}}})
			}
		}
		r.forget(func(id uint64) bool { return s.Upload(cluster.ContentID(id)) == nil })
	}
}
