package iplib

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// publishedLayout recognises ip2region's three layouts and the text dump of QQWry.
// It returns nil for anything else.
func (s sample) publishedLayout(separator rune) layout {
	fits := func(columns int) func([]string) bool {
		return func(cells []string) bool {
			return separator != words && width(cells) == columns && regionNamed(cells[0]) != ""
		}
	}
	// The oldest and the newest layouts are equally wide. The last cell is an ISP in
	// one, and may look like a code ("BT"); in the other it repeats the country.
	endsInCountry := func(cells []string) bool {
		return fits(5)(cells) && strings.EqualFold(cells[4], string(regionNamed(cells[0])))
	}
	provinceSecond := func(cells []string) bool { return isSubdivision(cellAt(cells, 1)) }
	startsWithAddress := func(cells []string) bool {
		return width(cells) > 1 && isPostal(cells[0]) && !isRegion(cells[1]) && (separator == words || !isRegion(cells[0]))
	}
	switch {
	case s.any(endsInCountry):
		return ip2region{width: 5, province: 1, isp: 3, code: 4}.reader()
	case s.any(fits(5)) && !s.any(provinceSecond):
		return ip2region{width: 5, province: 2, isp: 4, code: noColumn}.reader()
	case s.any(fits(4)):
		return ip2region{width: 4, province: 1, isp: 3, code: noColumn}.reader()
	case s.mostly(isPostal) && s.any(startsWithAddress):
		return readQQWry
	}
	return nil
}

// isPostal tells "广东省深圳市" from "广东电信".
func isPostal(cell string) bool {
	c, _ := ParseCarrier(cell)
	return locate(cell) != "" && !c.builtIn()
}

// ip2region locates columns, counted from the country's name.
type ip2region struct{ width, province, isp, code int }

func (l ip2region) reader() layout {
	parseCarrier := memoize(ParseCarrier)
	// The data has names for oceans, continents and reserved space: those are unknown.
	parseRegion := memoize(func(s string) (Region, error) {
		return cmp.Or(regionByCode(strings.ToUpper(s)), regionNamed(s), locate(s)), nil
	})
	region := func(s string) Region {
		r, _ := parseRegion(s)
		return r
	}
	return func(cells []string) (p Place, err error) {
		if len(cells) < l.width || width(cells) > l.width {
			return p, fmt.Errorf("%d columns after the addresses, but this ip2region list has %d", width(cells), l.width)
		}
		if p.Region = cmp.Or(region(cellAt(cells, l.code)), region(cells[0])); p.Region == "CN" {
			p.Region = cmp.Or(region(cells[l.province]), p.Region)
		}
		p.Carrier, err = parseCarrier(known(cells[l.isp]))
		return p.onMainland().settled(), err
	}
}

// readQQWry reads a postal address and a remark. The remark may as well name an
// internet café as an ISP, so only the built-in carriers are taken from it.
func readQQWry(cells []string) (Place, error) {
	if width(cells) == 0 {
		return Place{}, errors.New("the location is missing")
	}
	p := Place{Region: locate(cells[0]), Carrier: carrierMentioned(strings.Join(cells, " "))}
	return p.onMainland(), nil
}

// onMainland drops a built-in carrier elsewhere, where "电信" means some other
// telephone company, or an overseas arm with its own network.
func (p Place) onMainland() Place {
	if p.Carrier.builtIn() && p.Region != "" && p.Region.country() != "CN" {
		p.Carrier = ""
	}
	return p
}
