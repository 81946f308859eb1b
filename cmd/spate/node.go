package main

import (
	"github.com/spf13/cobra"

	"spate/internal/daemon"
	"spate/internal/units"
	"spate/iplib"
	"spate/node"
)

// knownCarriers have names in the embedded IP table.
var knownCarriers = []string{"telecom", "unicom", "mobile", "cernet"}

func (a *app) nodeCommand() *cobra.Command {
	var cfg node.Config
	cmd := &cobra.Command{
		Use:   "node --data DIR --join TOKEN --idc NAME",
		Short: "Run a download server",
		Long: `Run a node: it keeps a copy of everything and serves downloads. Make its token with
'spate token create --role node'. The same command line works for every restart.`,
		Example: `  spate node --data /var/lib/spate --join "$TOKEN" --idc guangzhou --carrier telecom --region CN-GD
  spate node --config /etc/spate/node.toml`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cfg.IDC == "" {
				return missing("idc")
			}
			if err := daemon.CheckLabel("--idc", string(cfg.IDC)); err != nil {
				return exitError{exitUsage, err}
			}
			return node.Run(cmd.Context(), cfg)
		},
	}
	f := cmd.Flags()
	f.StringVar((*string)(&cfg.IDC), "idc", "", "`NAME` of the data centre; traffic inside one is free (required)")
	f.Var(repeated(&cfg.Carriers, iplib.ParseCarrier), "carrier", "`NAME` of a carrier that it is on, such as telecom or AS7922 (repeatable)")
	f.Var(parsed(&cfg.Region, "", iplib.ParseRegion), "region", "ISO 3166 `CODE` of where it is, such as CN-GD")
	f.Var(parsed(&cfg.Capacity, "1Gbit", units.ParseRate), "capacity", "`RATE` at which it can serve downloads")
	f.Var(parsed(&cfg.Quota, "", units.ParseSize), "quota", "store at most `SIZE`, such as 2TiB (default: what the disk holds)")
	offer(cmd, "carrier", knownCarriers...)
	a.daemonFlags(cmd, &cfg.Config, nodePorts)
	return cmd
}
