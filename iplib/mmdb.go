package iplib

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/oschwald/geoip2-golang/v2"
	"github.com/oschwald/maxminddb-golang/v2"
	"go4.org/netipx"
)

// isMMDB looks for the marker that the format puts in a file's last 128 KiB.
func isMMDB(data []byte) bool {
	return bytes.Contains(data[max(0, len(data)-128<<10):], []byte("\xab\xcd\xefMaxMind.com"))
}

// facts are the fields of a database record that matter here.
type facts struct {
	isp, country, subdivision string
	asn                       uint32
}

func readMMDB(c *collector, data []byte) error {
	db, err := maxminddb.OpenBytes(data)
	if err != nil {
		return fmt.Errorf("read the mmdb file: %w", err)
	}
	read := recordReader(data)
	places := map[uintptr]Place{} // many networks share one record
	// Empty networks count towards the limit on entries, which ends the walk of a looping tree.
	for network := range db.Networks(maxminddb.IncludeNetworksWithoutData()) {
		if err := network.Err(); err != nil {
			return fmt.Errorf("read the mmdb file: %w", err)
		}
		p, seen := places[network.Offset()]
		if !seen && network.Found() {
			f, err := read(network)
			if err != nil {
				return fmt.Errorf("read the mmdb record of %s: %w", network.Prefix(), err)
			}
			p = f.place()
			places[network.Offset()] = p
		}
		if err := c.add(network.Prefix().Addr(), netipx.PrefixLastIP(network.Prefix()), p); err != nil {
			return err
		}
	}
	return nil
}

// place prefers the ASN of a built-in carrier to the ISP's name, of which
// databases have hundreds of spellings. An unusable name leaves the ASN to speak.
func (f facts) place() Place {
	p := Place{ASN: f.asn}
	if carrierByASN[f.asn] == "" {
		p.Carrier, _ = ParseCarrier(known(f.isp))
	}
	if country, _ := ParseRegion(f.country); country != "" {
		p.Region = within(country, f.subdivision)
	}
	return p.onMainland().settled()
}

// recordReader uses MaxMind's own schemas for the database types that have one.
func recordReader(data []byte) func(maxminddb.Result) (facts, error) {
	if db, err := geoip2.OpenBytes(data); err == nil {
		for _, read := range []func(*geoip2.Reader, netip.Addr) (facts, error){readEnterprise, readCity, readISP, readASN} {
			// geoip2 refuses a method that does not suit the database's type.
			if _, err := read(db, netip.IPv4Unspecified()); err == nil {
				return func(r maxminddb.Result) (facts, error) { return read(db, r.Prefix().Addr()) }
			}
		}
	}
	return readOtherVendor
}

func readEnterprise(db *geoip2.Reader, a netip.Addr) (facts, error) {
	r, err := db.Enterprise(a)
	if err != nil {
		return facts{}, err
	}
	f := facts{isp: r.Traits.ISP, asn: uint32(r.Traits.AutonomousSystemNumber), country: r.Country.ISOCode}
	if len(r.Subdivisions) > 0 {
		f.subdivision = cmp.Or(r.Subdivisions[0].ISOCode, r.Subdivisions[0].Names.English)
	}
	return f, nil
}

// readCity reads country databases too.
func readCity(db *geoip2.Reader, a netip.Addr) (facts, error) {
	r, err := db.City(a)
	if err != nil {
		return facts{}, err
	}
	f := facts{country: r.Country.ISOCode}
	if len(r.Subdivisions) > 0 {
		f.subdivision = cmp.Or(r.Subdivisions[0].ISOCode, r.Subdivisions[0].Names.English)
	}
	return f, nil
}

func readISP(db *geoip2.Reader, a netip.Addr) (facts, error) {
	r, err := db.ISP(a)
	if err != nil {
		return facts{}, err
	}
	return facts{isp: r.ISP, asn: uint32(r.AutonomousSystemNumber)}, nil
}

func readASN(db *geoip2.Reader, a netip.Addr) (facts, error) {
	r, err := db.ASN(a)
	if err != nil {
		return facts{}, err
	}
	return facts{asn: uint32(r.AutonomousSystemNumber)}, nil
}

// readOtherVendor knows the field names of IPinfo and ip-location-db, and MaxMind's
// under any database type. Vendors disagree on types, so it takes what it finds.
func readOtherVendor(r maxminddb.Result) (facts, error) {
	var record map[string]any
	if err := r.Decode(&record); err != nil {
		return facts{}, err
	}
	field := func(paths ...string) (text string) {
		for _, path := range paths {
			text = cmp.Or(text, textAt(record, path))
		}
		return text
	}
	asn, _ := parseASN(field("autonomous_system_number", "asn", "traits.autonomous_system_number")) // or none
	return facts{
		asn:         asn,
		isp:         field("isp", "carrier", "traits.isp"),
		country:     field("country_code", "country.iso_code", "country"),
		subdivision: field("region_code", "subdivisions.iso_code", "region", "state1", "province"),
	}, nil
}

// textAt follows a dotted path, through the first element of any array.
func textAt(value any, path string) string {
	switch v := value.(type) {
	case map[string]any:
		if name, rest, _ := strings.Cut(path, "."); name != "" {
			return textAt(v[name], rest)
		}
	case []any:
		if len(v) > 0 {
			return textAt(v[0], path)
		}
	case uint64:
		return strconv.FormatUint(v, 10)
	case string:
		return v
	}
	return ""
}
