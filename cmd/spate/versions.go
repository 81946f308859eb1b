package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/client"
	"spate/proto/pb"
)

type versionJSON struct {
	Version     uint64     `json:"version"`
	State       string     `json:"state"`
	Private     bool       `json:"private"`
	Tree        bool       `json:"tree"`
	Files       int64      `json:"files"`
	Size        int64      `json:"size"`
	SHA256      string     `json:"sha256"`
	CreatedAt   *time.Time `json:"created_at"`
	CreatedBy   string     `json:"created_by"`
	LiveAt      *time.Time `json:"live_at"`
	RetiredAt   *time.Time `json:"retired_at"`
	RemovedAt   *time.Time `json:"removed_at"`
	ExpiresAt   *time.Time `json:"expires_at"`
	ScheduledAt *time.Time `json:"scheduled_at"`
}

func (a *app) versionsCommand() *cobra.Command {
	return a.reports(a.calls(&cobra.Command{
		Use:     "versions NAME",
		Short:   "List the versions of a release",
		Long:    "List a release's kept versions, newest first. Each is live, staged, retired or removed.",
		Example: "  spate versions games/patch",
		Args:    operands(1, 1),
	}, func(ctx context.Context, c *client.Client, args []string) error {
		p, err := parseName(args[0])
		if err != nil {
			return err
		}
		versions := []versionJSON{}
		for req := (&pb.VersionsRequest{Name: string(p)}); ; {
			page, err := c.Publisher.Versions(ctx, req)
			if err != nil {
				return err
			}
			for _, v := range page.Versions {
				versions = append(versions, versionOf(page.Release, v))
			}
			if req.Before = page.Next; req.Before == 0 {
				break
			}
		}
		return report(a, versions, func() {
			listing(a, versions, string(p)+" has no versions left.", versionJSON.row,
				">VERSION", "STATE", ">FILES", ">SIZE", "SHA-256", "CREATED", "BY", "NOTE")
		})
	}))
}

func versionOf(r *pb.Release, v *pb.Version) versionJSON {
	c := v.GetContent()
	j := versionJSON{
		Version: v.Number, State: "retired", Private: r.GetPrivate(),
		Tree: c.GetTree(), Files: c.GetFiles(), Size: c.GetSize(), SHA256: hex.EncodeToString(c.GetSha256()),
		CreatedAt: timeOf(v.CreatedAt), CreatedBy: v.CreatedBy, LiveAt: timeOf(v.LiveAt),
		RetiredAt: timeOf(v.RetiredAt), RemovedAt: timeOf(v.RemovedAt), ExpiresAt: timeOf(v.ExpiresAt),
	}
	switch {
	case v.RemovedAt != nil:
		j.State = "removed"
	case v.Number == r.GetLive():
		j.State = "live"
	case v.LiveAt == nil:
		j.State = "staged"
	}
	if r.GetSchedule().GetVersion() == v.Number {
		j.ScheduledAt = timeOf(r.Schedule.At)
	}
	return j
}

func (v versionJSON) row() []string {
	var notes []string
	if v.Private {
		notes = append(notes, "private")
	}
	if v.ScheduledAt != nil {
		notes = append(notes, "goes live "+clock(v.ScheduledAt))
	}
	if v.ExpiresAt != nil && v.RemovedAt == nil {
		notes = append(notes, "expires "+clock(v.ExpiresAt))
	}
	return []string{
		number(v.Version), v.State, number(v.Files), size(v.Size), fmt.Sprintf("%.12s", v.SHA256),
		clock(v.CreatedAt), orDash(v.CreatedBy), strings.Join(notes, ", "),
	}
}
