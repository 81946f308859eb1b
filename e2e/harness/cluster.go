//go:build linux

package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"spate/internal/cluster"
)

// Shape is the daemons that a cluster starts with. The first coordinator
// founds it.
type Shape struct {
	Coordinators []Spec
	Nodes        []Spec
	Dir          string // where the cluster makes its directory; by default $TMPDIR
}

// Grid returns a shape whose IDCs are idc1, idc2... with as many nodes in each.
func Grid(coordinators, idcs, nodesEach int) Shape {
	shape := Shape{Coordinators: make([]Spec, coordinators)}
	for i := range idcs * nodesEach {
		shape.Nodes = append(shape.Nodes, Spec{IDC: fmt.Sprintf("idc%d", 1+i/nodesEach)})
	}
	return shape
}

// Cluster is a set of daemons and their files.
type Cluster struct {
	// CLI runs commands in the founder's namespace, with an admin token that
	// lists all the first coordinators.
	CLI CLI
	Dir string

	subnet *subnet

	mu      sync.Mutex
	daemons []*Daemon
}

// Start starts a cluster, and waits until it is Settled.
func Start(ctx context.Context, shape Shape) (*Cluster, error) {
	if len(shape.Coordinators) == 0 {
		return nil, errors.New("a cluster needs a coordinator")
	}
	subnet, err := claimSubnet()
	if err != nil {
		return nil, err
	}
	c := &Cluster{subnet: subnet}
	if err := c.populate(ctx, shape); err != nil {
		var logs strings.Builder
		c.DumpLogs(&logs)
		return nil, errors.Join(fmt.Errorf("%w\n%s", err, &logs), c.Close())
	}
	return c, nil
}

func (c *Cluster) populate(ctx context.Context, shape Shape) (err error) {
	if c.Dir, err = os.MkdirTemp(shape.Dir, "spate-cluster-"); err != nil {
		return err
	}
	c.CLI = CLI{Home: filepath.Join(c.Dir, "home"), Netns: shape.Coordinators[0].Netns}
	if err := os.Mkdir(c.CLI.Home, 0o700); err != nil {
		return err
	}
	if err := c.found(ctx, shape.Coordinators[0]); err != nil {
		return err
	}
	if others := shape.Coordinators[1:]; len(others) > 0 {
		if _, err := c.Add(ctx, cluster.Coordinator, others...); err != nil {
			return err
		}
		if c.CLI.Token, err = c.CLI.NewToken(ctx, string(cluster.Admin)); err != nil {
			return err
		}
	}
	if _, err := c.Add(ctx, cluster.Node, shape.Nodes...); err != nil {
		return err
	}
	return c.Settled(ctx)
}

func (c *Cluster) found(ctx context.Context, spec Spec) error {
	founder, err := c.Define(cluster.Coordinator, spec)
	if err != nil {
		return err
	}
	if err := founder.Start(ctx); err != nil {
		return err
	}
	return Until(ctx, func() error {
		token, err := os.ReadFile(filepath.Join(founder.Dir, "admin.token"))
		c.CLI.Token = strings.TrimSpace(string(token))
		return err
	})
}

// Add starts more daemons, all at once, and waits until each is ready.
func (c *Cluster) Add(ctx context.Context, role cluster.Role, specs ...Spec) ([]*Daemon, error) {
	token := sync.OnceValues(func() (string, error) { return c.CLI.NewToken(ctx, string(role)) })
	added := make([]*Daemon, len(specs))
	for i, spec := range specs {
		var err error
		if spec.Join == "" {
			if spec.Join, err = token(); err != nil {
				return nil, err
			}
		}
		if added[i], err = c.Define(role, spec); err != nil {
			return nil, err
		}
	}
	return added, StartAll(ctx, added...)
}

// Define gives a daemon its name, address and directory, but neither makes it
// a token nor starts it.
func (c *Cluster) Define(role cluster.Role, spec Spec) (d *Daemon, err error) {
	if !spec.IP.IsValid() {
		if spec.IP, err = c.NewIP(); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if spec.Name == "" {
		n := 1 + len(filter(c.daemons, func(d *Daemon) bool { return d.Role == role && (role != cluster.Node || d.IDC == spec.IDC) }))
		if spec.Name = fmt.Sprintf("c%d", n); role == cluster.Node {
			spec.Name = fmt.Sprintf("%s-%d", spec.IDC, n)
		}
	}
	dir := filepath.Join(c.Dir, spec.Name)
	d = &Daemon{Spec: spec, Role: role, Dir: cmp.Or(spec.Data, dir), home: c.CLI.Home, logPath: dir + ".log"}
	c.daemons = append(c.daemons, d)
	return d, nil
}

// NewIP returns a loopback address that nothing else on this machine uses.
func (c *Cluster) NewIP() (netip.Addr, error) { return c.subnet.next() }

// Daemons lists all daemons, running or not, in the order of their definition.
func (c *Cluster) Daemons() []*Daemon {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.daemons)
}

// Coordinators lists the coordinators, the founder first.
func (c *Cluster) Coordinators() []*Daemon {
	return filter(c.Daemons(), func(d *Daemon) bool { return d.Role == cluster.Coordinator })
}

// Nodes lists the nodes.
func (c *Cluster) Nodes() []*Daemon {
	return filter(c.Daemons(), func(d *Daemon) bool { return d.Role == cluster.Node })
}

// IDC lists one IDC's nodes.
func (c *Cluster) IDC(name string) []*Daemon {
	return filter(c.Nodes(), func(d *Daemon) bool { return d.IDC == name })
}

// URL returns the URL of a path on the founder's download port.
func (c *Cluster) URL(path string) string { return c.Coordinators()[0].URL(path) }

// Close kills every daemon and deletes its files. It returns any Crashes.
func (c *Cluster) Close() error {
	for _, d := range c.Daemons() {
		d.Kill()
	}
	return errors.Join(c.Crashes(), os.RemoveAll(c.Dir), c.subnet.claim.Close())
}

// StartAll starts daemons at the same time, as a quorum needs.
func StartAll(ctx context.Context, daemons ...*Daemon) error {
	return each(daemons, func(d *Daemon) error { return d.Start(ctx) })
}

// StopAll stops daemons at the same time.
func StopAll(daemons ...*Daemon) error { return each(daemons, (*Daemon).Stop) }

func each(daemons []*Daemon, do func(*Daemon) error) error {
	errs := make([]error, len(daemons))
	var wg sync.WaitGroup
	for i, d := range daemons {
		wg.Go(func() { errs[i] = do(d) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func filter(daemons []*Daemon, keep func(*Daemon) bool) []*Daemon {
	return slices.DeleteFunc(slices.Clone(daemons), func(d *Daemon) bool { return !keep(d) })
}
