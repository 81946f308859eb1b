package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"spate/proto/pb"
)

const maxLabel = 128

// CheckLabel says what is wrong with the name of a member, an IDC or an import.
func CheckLabel(kind, label string) error {
	if label == "" || len(label) > maxLabel || !utf8.ValidString(label) || strings.TrimSpace(label) != label ||
		strings.ContainsFunc(label, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%s %.140q must be 1 to %d bytes of printable text, with no space at either end", kind, label, maxLabel)
	}
	return nil
}

// CheckProfile says what is wrong with what a member says about itself.
func CheckProfile(p *pb.Profile) error {
	if p == nil {
		return errors.New("the member has no profile")
	}
	_, _, err := net.SplitHostPort(p.Address)
	errs := []error{err, CheckLabel("name", cmp.Or(p.Name, p.Host))}
	if p.Idc != "" {
		errs = append(errs, CheckLabel("IDC", p.Idc))
	}
	if len(p.PublicUrls) == 0 {
		errs = append(errs, errors.New("the member has no public URL"))
	}
	for _, raw := range p.PublicUrls {
		_, err := ParsePublicURL(raw)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// ParsePublicURL accepts the URL of a download port. It can have no path,
// because clients read all of a path as a release's name.
func ParsePublicURL(raw string) (string, error) {
	base := strings.TrimRight(raw, "/")
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.Path != "" || strings.ContainsAny(raw, "?# <>\"") {
		return "", fmt.Errorf("%q is not of the form http://HOST[:PORT] or https://HOST[:PORT]", raw)
	}
	return base, nil
}

// describe fills in the part of the profile that comes from flags and ports.
func (d *Daemon) describe(p *pb.Profile) error {
	listen, download := tcpAddress(d.clusterPort), tcpAddress(d.downloadPort)
	host, port, err := net.SplitHostPort(d.Advertise)
	if err != nil {
		host, port = strings.Trim(d.Advertise, "[]"), strconv.Itoa(int(listen.Port()))
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/ ") {
		return fmt.Errorf("--advertise %q is not of the form HOST or HOST:PORT", d.Advertise)
	}
	if host == "" {
		host = d.ownAddress(listen.Addr()).String()
	}
	p.Address = net.JoinHostPort(host, port)
	p.HttpAddress = download.String()
	if download.Addr().IsUnspecified() {
		p.HttpAddress = net.JoinHostPort(host, strconv.Itoa(int(download.Port())))
	}
	p.PublicUrls = d.PublicURLs
	if len(p.PublicUrls) == 0 {
		p.PublicUrls = []string{d.defaultURL(p.HttpAddress)}
	}
	hostname, _ := os.Hostname()
	p.Name, p.Host, p.Build = d.Name, cmp.Or(hostname, host), Build()
	return CheckProfile(p)
}

func (d *Daemon) defaultURL(address string) string {
	if d.TLSCert != "" {
		return "https://" + strings.TrimSuffix(address, ":443")
	}
	return "http://" + strings.TrimSuffix(address, ":80")
}

func tcpAddress(l net.Listener) netip.AddrPort {
	a := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// ownAddress is the address listened on, or else the one that reaches a
// coordinator, or else this host's first.
func (d *Daemon) ownAddress(listen netip.Addr) netip.Addr {
	if !listen.IsUnspecified() {
		return listen
	}
	for _, coordinator := range d.Seeds() {
		// Connecting a UDP socket picks a route and sends nothing.
		if conn, err := net.Dial("udp", coordinator); err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
		}
	}
	best := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	addresses, _ := net.InterfaceAddrs()
	for _, a := range addresses {
		p, err := netip.ParsePrefix(a.String())
		if err == nil && p.Addr().IsGlobalUnicast() && (best.IsLoopback() || best.Is6() && p.Addr().Is4()) {
			best = p.Addr()
		}
	}
	return best
}

// Reachable is where this host reaches one of its own listeners.
func Reachable(l net.Listener) string {
	a := tcpAddress(l)
	if a.Addr().IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(a.Port())))
	}
	return a.String()
}
