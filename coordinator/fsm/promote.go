package fsm

import (
	"slices"
	"time"

	"spate/internal/catalog"
	"spate/internal/name"
	"spate/proto/pb"
)

// Promotable finds the version that a promotion means: the given one, or with
// 0 the only staged one.
func Promotable(s *catalog.State, n name.Path, number uint64, now time.Time) (*pb.Version, error) {
	if _, err := FindRelease(s, n); err != nil {
		return nil, err
	}
	if number == 0 {
		var staged []uint64
		for v := range s.Versions(n) {
			if catalog.Staged(v) {
				staged = append(staged, v.Number)
			}
		}
		if len(staged) == 0 {
			return nil, refuse("%q has no staged version; `spate put --stage` makes one", n)
		}
		if len(staged) > 1 {
			slices.Reverse(staged)
			return nil, refuse("%q has several staged versions %v; say which one to promote", n, staged)
		}
		number = staged[0]
	}
	v, err := findVersion(s, n, number)
	if err == nil && !catalog.Visible(v, now) {
		return nil, refuse("version %d of %q has been removed, or expires before it would go live", number, n)
	}
	return v, err
}

func (t *txn) promote(p *pb.PromoteRequest) error {
	n, at := name.Path(p.Name), t.now
	if p.At.AsTime().After(at) {
		at = p.At.AsTime()
	}
	v, err := Promotable(t.State, n, p.Version, at)
	if err != nil {
		return err
	}
	release := t.Release(n)
	if p.Scheduled && (release.Schedule.GetVersion() != v.Number || release.Schedule.At.AsTime().After(t.now)) {
		return nil
	}
	event := &pb.Event{Kind: pb.Event_PROMOTE, Subject: p.Name, Version: v.Number}
	if at.After(t.now) {
		amend(t, release, func(r *pb.Release) {
			r.Schedule = &pb.Schedule{Version: v.Number, At: p.At, Now: p.Now, Actor: t.cmd.Actor}
		})
		event.Kind, event.Detail = pb.Event_SCHEDULE, at.UTC().Format(time.RFC3339)
	} else {
		if release.Schedule.GetVersion() == v.Number {
			release = amend(t, release, func(r *pb.Release) { r.Schedule = nil })
		}
		if v.LiveAt != nil && v.Number != release.Live {
			t.bypass(v) // or the way back would lead round to v
		}
		t.goLive(release, v, release.Live)
	}
	t.record(event)
	return nil
}
