package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/catalog"
	"spate/internal/client"
	"spate/internal/screen"
	"spate/proto/pb"
)

func (a *app) configCommand() *cobra.Command {
	return family("config", "Read and change cluster-wide settings",
		a.reports(a.calls(&cobra.Command{
			Use:     "get [KEY]",
			Short:   "Print one setting's value, or all settings",
			Example: "  spate config get\n  spate config get retain.versions",
			Args:    operands(0, 1),
		}, a.getConfig)),
		a.reports(a.calls(&cobra.Command{
			Use:   "set KEY VALUE",
			Short: "Change a setting on every server",
			Long: `Change a setting on every server. For a limit, 0 means none.

  retain.versions      formerly live versions that a release keeps
  retain.hold          how long a replaced or removed version stays
  retain.uploads       how long an abandoned upload stays
  client.requests      limit on one downloader's requests a second, at each server
  client.burst         requests that it may make at once
  client.connections   limit on its open connections
  idc.NAME.uplink      rate at which the IDC's nodes together can serve downloads
  idc.NAME.rate        limit on the rate at which chunks enter the IDC`,
			Example: "  spate config set retain.versions 10\n  spate config set idc.beijing.uplink 10Gbit",
			Args:    operands(2, 2),
		}, a.setConfig)),
	)
}

func (a *app) getConfig(ctx context.Context, c *client.Client, args []string) error {
	r, err := c.Admin.GetConfig(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	settings := map[string]string{}
	t := screen.NewTable("KEY", "VALUE")
	for _, s := range r.Settings {
		settings[s.Key] = s.Value
		t.Add(s.Key, s.Value)
	}
	if len(args) == 0 {
		return report(a, settings, func() { a.table(t) })
	}
	key := args[0]
	value, ok := settings[key]
	if !ok {
		// An IDC's limits are listed only once they are set.
		value = "0"
		if err := catalog.CheckSetting(key, value); err != nil {
			return exitError{exitNotFound, err}
		}
	}
	return report(a, map[string]string{key: value}, func() { a.say("%s", value) })
}

func (a *app) setConfig(ctx context.Context, c *client.Client, args []string) error {
	o, err := c.Admin.SetConfig(ctx, &pb.Setting{Key: args[0], Value: args[1]})
	if err != nil {
		return err
	}
	// A limit may be set before the IDC's first node joins, so this is no error.
	if idc, _ := catalog.SettingIDC(args[0]); idc != "" {
		if known, err := idcNames(ctx, c, ""); err == nil && !slices.Contains(known, string(idc)) {
			a.note("No node is in an IDC named %q yet; 'spate status' lists the IDCs.", idc)
		}
	}
	return a.changed(o, "%s is now %s.", args[0], args[1])
}
