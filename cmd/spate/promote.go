package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"spate/internal/client"
	"spate/internal/units"
	"spate/proto/pb"
)

type scheduledJSON struct {
	changeJSON
	At *time.Time `json:"at"`
}

func (a *app) promoteCommand() *cobra.Command {
	var req pb.PromoteRequest
	cmd := &cobra.Command{
		Use:   "promote NAME [VERSION]",
		Short: "Make a staged version live, now or at a set time",
		Long: `Make a staged version live. VERSION is needed when several are staged. A version that
an IDC still lacks is refused unless you pass --now. The cluster keeps the time of --at,
so this command need not stay running.`,
		Example: `  spate promote games/patch
  spate promote games/patch 7 --at "2030-06-01 10:00"
  spate promote games/patch --at 2h`,
		Args: operands(1, 2),
	}
	at := func(s string) (*timestamppb.Timestamp, error) {
		t, err := parseFuture(s, time.Now())
		return timestamppb.New(t), err
	}
	cmd.Flags().Var(parsed(&req.At, "", at), "at", "go live at `TIME`: RFC 3339, local \"YYYY-MM-DD HH:MM\", or a duration from now")
	cmd.Flags().BoolVar(&req.Now, "now", false, "do not wait for an IDC that lacks the version")
	return a.reports(a.calls(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		p, v, err := nameAndVersion(args)
		if err != nil {
			return err
		}
		req.Name, req.Version = string(p), uint64(v)
		o, err := c.Publisher.Promote(ctx, &req)
		if err != nil {
			return err
		}
		if o.GetEvent().GetKind() != pb.Event_SCHEDULE {
			return a.wentLive(o, p)
		}
		result := scheduledJSON{changeOf(o), timeOf(req.At)}
		return report(a, result, func() {
			a.say("%s version %d goes live at %s.", p, result.Version, zonedClock(result.At))
		})
	}))
}

// parseFuture refuses a time that has passed: a mistyped date must not release
// something at once.
func parseFuture(s string, now time.Time) (time.Time, error) {
	if d, err := units.ParseDuration(s); err == nil {
		return now.Add(d), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04", time.DateTime} {
		if t, err := time.ParseInLocation(layout, s, now.Location()); err == nil {
			if t.Before(now) {
				return t, fmt.Errorf("it has passed (it is %s); leave out --at to go live now", zonedClock(&now))
			}
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%q is not a time such as 2030-06-01T10:00:00+08:00, "2030-06-01 10:00" or 2h`, s)
}
