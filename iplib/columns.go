package iplib

import (
	"errors"
	"slices"
	"strings"
)

// columns locates the facts about a range in a row. Any of them may be noColumn.
type columns struct{ carrier, asn, region, country int }

var (
	errNoCarrier = errors.New("the list names no carrier: give one with --carrier, or add a column headed carrier, asn or region")
	errShortRow  = errors.New("the carrier or ASN is missing")
)

// reader returns the layout that reads these columns. A carrier that is not empty
// applies to every row.
func (c columns) reader(carrier Carrier) (layout, error) {
	named := c.carrier != noColumn || c.asn != noColumn
	switch {
	case named && carrier != "":
		return nil, errOwnCarriers
	case !named && carrier == "" && c.region == noColumn && c.country == noColumn:
		return nil, errNoCarrier
	}
	parseCarrier, parseRegion := memoize(ParseCarrier), memoize(ParseRegion)
	return func(cells []string) (p Place, err error) {
		reaches := func(column int) bool { return column != noColumn && column < len(cells) }
		if named && !reaches(c.carrier) && !reaches(c.asn) {
			return p, errShortRow
		}
		if p.Carrier = carrier; named {
			if p.Carrier, err = parseCarrier(known(cellAt(cells, c.carrier))); err != nil {
				return p, err
			}
		}
		if asn := known(cellAt(cells, c.asn)); asn != "" {
			if p.ASN, err = parseASN(asn); err != nil {
				return p, err
			}
		}
		country, err := parseRegion(known(cellAt(cells, c.country)))
		if err != nil {
			return p, err
		}
		if region := known(cellAt(cells, c.region)); country != "" {
			p.Region = within(country, region)
		} else if p.Region, err = parseRegion(region); err != nil {
			return p, err
		}
		return p.settled(), nil
	}, nil
}

// placeholders are what lists write in a cell that they have no value for.
var placeholders = []string{"0", "-", "n/a", "#n/a", "none", "null", "unknown", "reserved", "未知", "内网IP"}

// known turns a placeholder into an empty cell.
func known(cell string) string {
	if slices.ContainsFunc(placeholders, func(p string) bool { return len(p) == len(cell) && strings.EqualFold(p, cell) }) {
		return ""
	}
	return cell
}

// within narrows a country to a subdivision, given by code or by name, if it can.
func within(country Region, subdivision string) Region {
	if subdivision == "" {
		return country
	}
	prefix := string(country) + "-"
	if r := regionByCode(prefix + strings.TrimPrefix(strings.ToUpper(subdivision), prefix)); r != "" {
		return r
	}
	if r := regionNamed(subdivision); country == "CN" && r != "" {
		return r
	}
	return country
}

// settled makes a place's carrier and ASN agree. A carrier such as "AS4134" becomes
// an ASN, so that its addresses belong to telecom as well.
func (p Place) settled() Place {
	if strings.HasPrefix(string(p.Carrier), asPrefix) {
		p.ASN, _ = parseASN(string(p.Carrier)) // ParseCarrier wrote it
		p.Carrier = ""
	}
	return p
}
