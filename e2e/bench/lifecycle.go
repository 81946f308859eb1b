//go:build linux

package main

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"spate/e2e/harness"
	roles "spate/internal/cluster"
	"spate/internal/wire"
	"spate/proto/pb"
)

// lifeCycle times restarts, a backup, and the catching up of new members.
func (w *stopwatch) lifeCycle() {
	w.once("a node's restart", func() error { return w.Nodes()[0].Restart(w.ctx) })
	w.once("a coordinator's restart", func() error { return w.Coordinators()[0].Restart(w.ctx) })
	w.do(func() error { return w.Settled(w.ctx) })

	backup, restored := filepath.Join(w.dir, "backup"), filepath.Join(w.dir, "restored")
	w.change("backup", backup)
	w.change("restore", backup, "--data", restored)
	w.do(func() error { return os.RemoveAll(restored) })

	for _, role := range []roles.Role{roles.Node, roles.Coordinator} {
		var added []*harness.Daemon
		w.once(metric("a new "+role+" catches up"), func() (err error) {
			if added, err = w.Add(w.ctx, role, harness.Spec{IDC: "idc1"}); err != nil {
				return err
			}
			return w.untilMembers(func(all []*pb.MemberStatus) bool {
				return !slices.ContainsFunc(all, func(m *pb.MemberStatus) bool {
					return !m.Up || m.Incomplete > 0 || m.Load.GetStored() == 0 || m.Member.Role == string(roles.Coordinator) && !m.Voter
				})
			})
		})
		w.do(func() error { return w.command("member", "rm", added[0].Name)() })
	}
}

// purge removes the only release, and waits until no member stores anything.
func (w *stopwatch) purge(name string) func() error {
	return func() error {
		if err := w.command("rm", "--purge", name)(); err != nil {
			return err
		}
		return w.untilMembers(func(all []*pb.MemberStatus) bool {
			return !slices.ContainsFunc(all, func(m *pb.MemberStatus) bool { return m.Load.GetStored() > 0 })
		})
	}
}

// untilMembers has no limit but the trial's, unlike the harness's waits.
func (w *stopwatch) untilMembers(done func([]*pb.MemberStatus) bool) error {
	for {
		began := time.Now()
		status, err := w.api.Admin.Status(w.ctx, &emptypb.Empty{})
		if err == nil && done(status.Members) {
			return nil
		}
		if err := wire.Sleep(w.ctx, max(pollEvery, 20*time.Since(began))); err != nil {
			return err
		}
	}
}

// idle measures the CPU that daemons use when nothing is asked of them.
func (w *stopwatch) idle() {
	const span = 10 * time.Second
	w.do(func() error {
		if err := wire.Sleep(w.ctx, span/2); err != nil {
			return err
		}
		before, err := w.cpu()
		if err == nil {
			err = wire.Sleep(w.ctx, span)
		}
		if err != nil {
			return err
		}
		after, err := w.cpu()
		delete(after, "put")
		for kind := range after {
			w.figures["% of a core for idle "+kind] = 100 * (after[kind] - before[kind]) / span.Seconds()
		}
		return err
	})
}
