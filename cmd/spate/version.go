package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"spate/internal/daemon"
)

type buildJSON struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
}

func (a *app) versionCommand() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Long:    "Print this program's version. 'spate member ls' shows those of the servers.",
		Example: "  spate version",
		Args:    operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			b := buildJSON{daemon.Build(), runtime.Version(), runtime.GOOS, runtime.GOARCH}
			return report(a, b, func() { a.say("spate %s (%s, %s/%s)", b.Version, b.Go, b.OS, b.Arch) })
		},
	})
}
