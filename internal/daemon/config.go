package daemon

import (
	"log/slog"
	"net/netip"
	"runtime/debug"
)

// Config is the flags that both daemons have.
type Config struct {
	Data           string
	Join           string // a token
	Name           string // empty for one made from the host's name
	Listen         string
	HTTP           string
	Admin          string // empty for no admin port
	Advertise      string
	PublicURLs     []string
	TrustedProxies []netip.Prefix
	TLSCert        string
	TLSKey         string
	AccessLog      string // a file, "-" for standard output, or empty for none
	Log            *slog.Logger
	OnReady        func(Addresses) // called once the daemon serves; may be nil
}

// Addresses is where a daemon listens.
type Addresses struct {
	Cluster, HTTP, Admin string
}

// version is set by the linker in packaged builds.
var version string

// Build is the version of this binary.
func Build() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
