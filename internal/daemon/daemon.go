// Package daemon is what a coordinator and a node have in common: a data
// directory, an identity, the catalog, chunks, and the three ports.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"

	"spate/internal/catalog"
	"spate/internal/cluster"
	"spate/internal/datadir"
	"spate/internal/inventory"
	"spate/internal/metrics"
	"spate/internal/pki"
	"spate/internal/serve"
	"spate/internal/store"
	"spate/internal/transfer"
	"spate/internal/units"
	"spate/internal/uplink"
	"spate/internal/wire"
	"spate/proto/pb"
)

// Data is an open data directory.
type Data struct {
	Dir      *datadir.Dir
	Identity *pki.Identity
	Catalog  *catalog.Replica
	Store    *store.Store

	closers []func() error
}

// OpenData locks a data directory and opens what is in it.
func OpenData(path string, role cluster.Role, quota units.Size, log *slog.Logger) (_ *Data, err error) {
	d := new(Data)
	defer func() {
		if err != nil {
			_ = d.Close()
		}
	}()
	if d.Dir, err = datadir.Open(path, role); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.Dir.Close)
	if d.Identity, err = pki.LoadIdentity(d.Dir.Path(), role); err != nil {
		return nil, err
	}
	if d.Catalog, err = catalog.OpenReplica(d.Dir.Path("catalog.db"), log); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.Catalog.Close)
	if d.Store, err = store.Open(d.Dir.Path(), int64(quota), log); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.Store.Close)
	return d, nil
}

// Close closes everything, in reverse order.
func (d *Data) Close() (err error) {
	for _, closer := range slices.Backward(d.closers) {
		if closeErr := closer(); !errors.Is(closeErr, net.ErrClosed) {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

// Daemon is the common part of a running daemon. Open it, give it an identity
// with Enrol, Assemble it, and Run it.
type Daemon struct {
	Config
	*Data
	Profile *pb.Profile
	// AdminMux is the admin port. Handlers may be added until Run.
	AdminMux *http.ServeMux
	Metrics  *metrics.Registry

	// Set by Assemble.
	Inventory *inventory.Inventory
	Exchange  *transfer.Exchange
	Uplink    *uplink.Uplink
	Content   *Content
	Downloads *serve.Server
	Mux       *wire.Mux

	role                                 cluster.Role
	part                                 Part
	meter                                meter
	clusterPort, downloadPort, adminPort net.Listener
}

// Part is what differs between a coordinator and a node. Only Demand and
// Current are required.
type Part struct {
	Listener   inventory.Listener
	Redirector serve.Redirector
	Elsewhere  func(*pb.Version) (baseURL string, ok bool)
	Demand     Demand
	// Current reports whether the catalog is known to be up to date.
	Current func() bool
	Orders  func([]*pb.Order)
	// Measured adds to each measurement of the daemon's load.
	Measured func(*pb.Load)
	// Transfers lists the running transfers.
	Transfers func() []*pb.TransferReport
	// IsAdmin refuses a request on the admin port that has no admin token.
	IsAdmin func(*http.Request) error
}

// Open opens the data directory and the ports. The profile has what only the
// caller knows, and Open adds the rest.
func Open(cfg Config, role cluster.Role, profile *pb.Profile, quota units.Size) (*Daemon, error) {
	data, err := OpenData(cfg.Data, role, quota, cfg.Log)
	if err != nil {
		return nil, err
	}
	d := &Daemon{Config: cfg, Data: data, Profile: profile, AdminMux: http.NewServeMux(), Metrics: metrics.New(), role: role}
	if err := d.checkNoTwin(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	err = errors.Join(
		d.listen(&d.clusterPort, "--listen", cfg.Listen),
		d.listen(&d.downloadPort, "--http", cfg.HTTP),
	)
	if err == nil && cfg.Admin != "" {
		err = d.listen(&d.adminPort, "--admin", cfg.Admin)
	}
	if err == nil {
		err = d.describe(profile)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.Catalog.Observe(d.noteCoordinators)
	return d, nil
}

func (d *Daemon) listen(port *net.Listener, flag, address string) error {
	config := net.ListenConfig{}
	config.SetMultipathTCP(false) // it costs CPU on every connection, for nothing here
	l, err := config.Listen(context.Background(), "tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	*port = l
	d.closers = append(d.closers, l.Close)
	return nil
}

// Assemble builds the parts that need an enrolled identity.
func (d *Daemon) Assemble(part Part) error {
	d.part = part
	d.Inventory = inventory.New(d.Catalog, d.Store, part.Listener, d.Log)
	d.Exchange = transfer.New(d.Identity, d.role, cluster.IDC(d.Profile.Idc), d.Catalog, d.Store, d.Log)
	d.Content = &Content{inventory: d.Inventory, store: d.Store, demand: part.Demand}
	link := uplink.Config{
		Identity: d.Identity, Catalog: d.Catalog, Inventory: d.Inventory, Profile: d.Profile,
		Fill: d.fill, Orders: part.Orders, Log: d.Log,
	}
	if d.role == cluster.Coordinator {
		link.Own, link.Seeds = d.OwnAddress(), d.Seeds()
	}
	d.Uplink = uplink.New(link)
	accessLog, err := d.openAccessLog()
	if err != nil {
		return err
	}
	d.Downloads, err = serve.New(serve.Config{
		Catalog: d.Catalog, Content: d.Content, TrustedProxies: d.TrustedProxies, TLSCert: d.TLSCert, TLSKey: d.TLSKey,
		AccessLog: accessLog, Ready: d.ready, Redirector: part.Redirector, Elsewhere: part.Elsewhere, Log: d.Log,
	})
	if err != nil {
		return err
	}
	d.mountAdmin()
	d.Mux = wire.Listen(d.clusterPort, d.Identity, d.Log)
	d.closers = append(d.closers, d.Mux.Close)
	return nil
}

// OwnAddress is where this process reaches its own cluster port.
func (d *Daemon) OwnAddress() string { return Reachable(d.clusterPort) }

func (d *Daemon) openAccessLog() (*slog.Logger, error) {
	out := os.Stdout
	switch d.AccessLog {
	case "":
		return nil, nil
	case "-":
	default:
		var err error
		if out, err = os.OpenFile(d.AccessLog, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640); err != nil {
			return nil, fmt.Errorf("--access-log: %w", err)
		}
		d.closers = append(d.closers, out.Close)
	}
	return slog.New(slog.NewJSONHandler(out, nil)), nil
}

// ready says why this daemon should get no downloads, if it should not.
func (d *Daemon) ready() error {
	switch s := d.Catalog.State(); {
	case s.Cluster() == nil:
		return errors.New("this server has no catalog yet")
	case !s.Cluster().HadNode:
		return errors.New("no node has ever joined this cluster")
	case s.Member(d.Identity.ID()).GetDraining():
		return errors.New("this server is drained")
	}
	return nil
}
