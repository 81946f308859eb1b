package main

import (
	"github.com/spf13/cobra"

	"spate/coordinator"
)

func (a *app) coordinatorCommand() *cobra.Command {
	var cfg coordinator.Config
	cmd := &cobra.Command{
		Use:   "coordinator --data DIR",
		Short: "Run a central server",
		Long: `Run a coordinator: it keeps the catalog and the master copy, directs transfers and
redirects downloaders. Run 1, 3 or 5. Without --join, a first start founds a cluster
and writes DIR/admin.token. The same command line works for every restart.`,
		Example: `  spate coordinator --data /var/lib/spate --public-url https://dl.example.com
  spate coordinator --data /var/lib/spate --join "$TOKEN"
  spate coordinator --config /etc/spate/coordinator.toml`,
		RunE: func(cmd *cobra.Command, _ []string) error { return coordinator.Run(cmd.Context(), cfg) },
	}
	a.daemonFlags(cmd, &cfg.Config, coordinatorPorts)
	cmd.Flags().Var(parsed(&cfg.FTP, "", parseListenOrNone), "ftp", "accept FTP uploads on `ADDR`")
	cmd.Flags().StringVar(&cfg.FTPPassivePorts, "ftp-passive-ports", "", "`RANGE` of FTP data ports, such as 50000-50100")
	return cmd
}
