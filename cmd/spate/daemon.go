package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"spate/internal/daemon"
)

const settingsHelp = `Each flag is also a variable (--public-url is SPATE_PUBLIC_URL) and a key in the TOML
file that --config names (public-url = [...]). Flags beat variables, which beat the file.
SIGTERM or Ctrl-C lets running downloads finish; a second signal exits at once.`

var (
	coordinatorPorts = daemon.Addresses{Cluster: ":7400", HTTP: ":8080", Admin: "127.0.0.1:7480"}
	nodePorts        = daemon.Addresses{Cluster: ":7401", HTTP: ":8081", Admin: "127.0.0.1:7481"}
)

// daemonFlags gives cmd the flags that coordinators and nodes share. By the time
// that cmd runs, they and its own flags are filled in from all their sources,
// and cfg has its logger.
func (a *app) daemonFlags(cmd *cobra.Command, cfg *daemon.Config, ports daemon.Addresses) {
	var level slog.Level
	var format logFormat
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&cfg.Data, "data", "", "keep everything in `DIR` (required)")
	f.StringVar(&cfg.Join, "join", "", "join the cluster with `TOKEN`; matters only while DIR is empty")
	f.StringVar(&cfg.Name, "name", "", "this server's `NAME` in the cluster (default: from the host name)")
	f.Var(parsed(&cfg.Listen, ports.Cluster, parseListen), "listen", "`ADDR` of the cluster port")
	f.Var(parsed(&cfg.HTTP, ports.HTTP, parseListen), "http", "`ADDR` of the download port")
	f.Var(parsed(&cfg.Admin, ports.Admin, parseListenOrNone), "admin", "`ADDR` of the admin port; \"\" turns it off")
	f.StringVar(&cfg.Advertise, "advertise", "", "`HOST[:PORT]` at which other servers reach the cluster port")
	f.Var(repeated(&cfg.PublicURLs, daemon.ParsePublicURL), "public-url", "`URL` at which downloaders reach the download port (repeatable)")
	f.Var(repeated(&cfg.TrustedProxies, parseNetwork), "trusted-proxy", "believe X-Forwarded-For and -Proto from `CIDR` (repeatable)")
	f.StringVar(&cfg.TLSCert, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`, reloaded when it changes")
	f.StringVar(&cfg.TLSKey, "tls-key", "", "the private key's `FILE`")
	f.StringVar(&cfg.AccessLog, "access-log", "", "log each download to `FILE`, or - for stdout")
	f.Var(parsed(&level, "info", parseLogLevel), "log-level", "`LEVEL`: debug, info, warn or error")
	f.Var(parsed(&format, "text", parseLogFormat), "log-format", "`FORMAT`: text or json")
	f.String(configFlag, "", "read settings from the TOML `FILE`")
	offer(cmd, "log-level", "debug", "info", "warn", "error")
	offer(cmd, "log-format", "text", "json")
	must(cmd.MarkFlagDirname("data"))

	cmd.Long += "\n\n" + settingsHelp
	cmd.Args = operands(0, 0)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch err := fillFlags(f); {
		case err != nil:
			return err
		case cfg.Data == "":
			return missing("data")
		case (cfg.TLSCert == "") != (cfg.TLSKey == ""):
			return usagef("--tls-cert and --tls-key go together")
		}
		cfg.Log = slog.New(format(a.stderr, &slog.HandlerOptions{Level: level}))
		slog.SetDefault(cfg.Log)
		a.serving = true
		return nil
	}
}

func missing(flag string) error {
	return usagef("--%s is required, as a flag, as %s or in the config file", flag, variableOf(flag))
}

func parseListen(s string) (string, error) {
	_, port, err := net.SplitHostPort(s)
	if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil {
		return "", fmt.Errorf("%q is not an address such as :8080, 10.0.0.5:8080 or [::1]:8080", s)
	}
	return s, nil
}

func parseListenOrNone(s string) (string, error) {
	if s == "" {
		return "", nil
	}
	return parseListen(s)
}

// parseNetwork reads a CIDR or a single address.
func parseNetwork(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(s)
	if err != nil {
		return prefix, fmt.Errorf("%q is not a network such as 10.0.0.0/8", s)
	}
	return prefix.Masked(), nil
}

func parseLogLevel(s string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(s)) != nil {
		return 0, fmt.Errorf("%q is not debug, info, warn or error", s)
	}
	return level, nil
}

type logFormat func(io.Writer, *slog.HandlerOptions) slog.Handler

func parseLogFormat(s string) (logFormat, error) {
	switch strings.ToLower(s) {
	case "text":
		return func(w io.Writer, o *slog.HandlerOptions) slog.Handler { return slog.NewTextHandler(w, o) }, nil
	case "json":
		return func(w io.Writer, o *slog.HandlerOptions) slog.Handler { return slog.NewJSONHandler(w, o) }, nil
	}
	return nil, fmt.Errorf("%q is not text or json", s)
}
