package serve

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// plain is the form in which addresses are compared.
func plain(a netip.Addr) netip.Addr { return a.Unmap().WithZone("") }

func (s *Server) trusts(a netip.Addr) bool {
	return slices.ContainsFunc(s.cfg.TrustedProxies, func(p netip.Prefix) bool { return p.Contains(a) })
}

// forwarded reads what trusted proxies say of their client. Each appends its
// own peer, so the client is the first address from the right that is not one
// of them; anything further left is the client's own word.
func (s *Server) forwarded(h http.Header, peer netip.Addr, secure bool) (netip.Addr, bool) {
	client, hops := peer, 0
	for rest := strings.Join(h["X-Forwarded-For"], ","); rest != "" && s.trusts(client); hops++ {
		var last string
		rest, last = cutLast(rest)
		addr, ok := parseHop(last)
		if !ok {
			break
		}
		client = addr
	}
	// Some proxies append to the schemes and some replace them.
	rest, scheme := cutLast(strings.Join(h["X-Forwarded-Proto"], ","))
	for ; hops > 1 && rest != ""; hops-- {
		rest, scheme = cutLast(rest)
	}
	return client, secure && scheme == "" || strings.EqualFold(scheme, "https")
}

func cutLast(list string) (rest, last string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], strings.TrimSpace(list[comma+1:])
}

func parseHop(s string) (netip.Addr, bool) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return plain(addr), true
	}
	withPort, err := netip.ParseAddrPort(s)
	return plain(withPort.Addr()), err == nil
}
