package iplib

import (
	"fmt"
	"net/netip"
	"slices"
)

const noColumn = -1

// header says which column holds what. Columns with other names are ignored.
type header struct {
	names               []string
	network, start, end int
	columns
}

// parseHeader returns nil unless the cells name an address column and one more.
func parseHeader(cells []string) *header {
	if width(cells) < 2 {
		return nil
	}
	squashed := make([]string, len(cells))
	for i, cell := range cells {
		squashed[i] = squash(cell)
	}
	// Earlier names are preferred: "province" says more than "region" beside it.
	find := func(names ...string) int {
		for _, name := range names {
			if i := slices.Index(squashed, name); i >= 0 {
				return i
			}
		}
		return noColumn
	}
	h := &header{
		names:   cells,
		network: find("network", "cidr", "prefix", "subnet", "range", "iprange", "ip", "ipaddress", "address", "网段", "ip段", "ip地址"),
		start: find("startip", "start", "ipstart", "firstip", "first", "fromip", "ipfrom", "from", "rangestart", "iprangestart",
			"startaddress", "起始ip", "开始ip", "起始地址"),
		end: find("endip", "end", "ipend", "lastip", "last", "toip", "ipto", "to", "rangeend", "iprangeend",
			"endaddress", "结束ip", "终止ip", "结束地址"),
		columns: columns{
			carrier: find("carrier", "isp", "carriername", "ispname", "operator", "provider", "运营商", "线路"),
			asn:     find("asn", "as", "asnumber", "autonomoussystemnumber"),
			region:  find("province", "subdivision", "regioncode", "region", "省份", "省", "地区"),
			country: find("countrycode", "country", "国家"),
		},
	}
	if h.start != noColumn && h.end != noColumn {
		h.network = noColumn
	} else if h.network == noColumn {
		return nil
	}
	return h
}

func (h *header) addresses(cells []string) (first, last netip.Addr, err error) {
	if width(cells) > len(h.names) {
		return first, last, fmt.Errorf("%d columns, but the header has %d", width(cells), len(h.names))
	}
	if h.network != noColumn {
		return parseRange(cellAt(cells, h.network))
	}
	return parseEnds(cellAt(cells, h.start), cellAt(cells, h.end))
}
