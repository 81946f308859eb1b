//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/token"
)

// Status is the part of `spate status --json` that users of the harness read.
type Status struct {
	Leader            string      `json:"leader"`
	SpareCoordinators int         `json:"spare_coordinators"`
	Members           []Member    `json:"members"`
	IDCs              []IDCStatus `json:"idcs"`
}

// Member is one daemon in a Status.
type Member struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Address    string `json:"address"`
	Up         bool   `json:"up"`
	Leader     bool   `json:"leader"`
	Voter      bool   `json:"voter"`
	Trouble    string `json:"trouble"`
	Stored     int64  `json:"stored"`
	Incomplete int64  `json:"incomplete"`
	FromCentre int64  `json:"from_centre"`
	FromIDC    int64  `json:"from_idc"`
	FromRoute  int64  `json:"from_route"`
}

// IDCStatus is one IDC in a Status.
type IDCStatus struct {
	IDC      string `json:"idc"`
	Entered  int64  `json:"entered"`
	Repeated int64  `json:"repeated"`
}

// Status returns what `spate status` says.
func (c *Cluster) Status(ctx context.Context) (*Status, error) {
	status := &Status{}
	return status, c.CLI.JSON(ctx, status, "status")
}

// Client returns an admin's client of the API, for the caller to close. It
// connects from this process, so it cannot reach into a network namespace.
func (c *Cluster) Client() (*client.Client, error) {
	t, err := token.Parse(c.CLI.Token)
	if err != nil {
		return nil, err
	}
	return client.New(t), nil
}

// In returns the daemon's entry in a status, or the zero Member. Of a wiped
// daemon's several entries, it prefers the one that is up.
func (d *Daemon) In(status *Status) (found Member) {
	for _, m := range status.Members {
		if m.Address == d.Address() && !found.Up {
			found = m
		}
	}
	return found
}

// Leader waits until a running coordinator leads, and returns it.
func (c *Cluster) Leader(ctx context.Context) (leader *Daemon, err error) {
	err = c.UntilStatus(ctx, func(status *Status) error {
		for _, leader = range c.Coordinators() {
			if leader.Running() && leader.In(status).Leader {
				return nil
			}
		}
		return errors.New("no running coordinator leads")
	})
	return leader, err
}

// Settled waits until there is a leader, every running daemon is up and lacks
// nothing, and every running coordinator votes. No daemon may be frozen.
func (c *Cluster) Settled(ctx context.Context) error {
	return c.UntilStatus(ctx, func(status *Status) error {
		if status.Leader == "" {
			return errors.New("there is no leader")
		}
		for _, d := range filter(c.Daemons(), (*Daemon).Running) {
			m := d.In(status)
			if !m.Up || m.Incomplete > 0 || d.Role == cluster.Coordinator && !m.Voter {
				return fmt.Errorf("%s has not settled: %+v", d.Name, m)
			}
		}
		return nil
	})
}

// UntilStatus waits until check accepts the cluster's status.
func (c *Cluster) UntilStatus(ctx context.Context, check func(*Status) error) error {
	return Until(ctx, func() error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		return check(status)
	})
}
