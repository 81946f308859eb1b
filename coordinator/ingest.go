package coordinator

import (
	"context"

	"spate/coordinator/ingest"
	"spate/internal/daemon"
)

// openIngest puts uploads on the admin port, and returns the task that serves FTP.
func (c *coordinator) openIngest(cfg Config) (daemon.Task, error) {
	gateway := ingest.New(c.OwnAddress(), c.Identity.Fingerprint(), c.Log)
	gateway.Mount(c.AdminMux)
	if cfg.FTP == "" {
		return func(context.Context) error { return nil }, nil
	}
	ftp, err := gateway.ListenFTP(cfg.FTP, cfg.FTPPassivePorts, c.OperatorTLS())
	if err != nil {
		return nil, err
	}
	return ftp.Serve, nil
}
