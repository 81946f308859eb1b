package iplib

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/text/language"
	"golang.org/x/text/language/display"
)

// Region is an ISO 3166 country ("CN") or subdivision ("CN-GD"). The empty
// string is unknown.
type Region string

// The results of [Region.Distance], nearest first.
const (
	SameSubdivision = iota
	SamePart        // of China, such as its north-east
	SameCountry
	Far
)

var regionCode = regexp.MustCompile(`^[A-Z]{2}(-[A-Z0-9]{1,3})?$`)

// ParseRegion reads an ISO 3166 code in either letter case, or the English or
// Chinese name of a country or of a Chinese province. A blank is the unknown region.
func ParseRegion(s string) (Region, error) {
	code := strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(s), "_", "-"))
	if code == "" {
		return "", nil
	}
	if r := regionByCode(code); r != "" {
		return r, nil
	}
	if r := regionNamed(s); r != "" {
		return r, nil
	}
	return "", fmt.Errorf("region %s is not an ISO 3166 code such as CN-GD or JP", quote(s))
}

// regionByCode checks countries and China's provinces. It takes other
// subdivisions on trust.
func regionByCode(code string) Region {
	if !regionCode.MatchString(code) {
		return ""
	}
	if strings.HasPrefix(code, "CN-") {
		return provinceByCode(code[3:])
	}
	country, err := language.ParseRegion(code[:2])
	if country = country.Canonicalize(); err != nil || !country.IsCountry() {
		return ""
	}
	return Region(country.String() + code[2:])
}

func regionNamed(name string) Region { return regionNames()[squash(name)] }

var regionNames = sync.OnceValue(func() map[string]Region {
	names := map[string]Region{}
	for _, namer := range []display.Namer{display.English.Regions(), display.SimplifiedChinese.Regions()} {
		for i := range 26 * 26 {
			code := string([]byte{byte('A' + i/26), byte('A' + i%26)})
			if r := regionByCode(code); r == Region(code) {
				names[squash(namer.Name(language.MustParseRegion(code)))] = r
			}
		}
	}
	delete(names, "")
	for _, p := range provinces {
		for _, name := range []string{p.english, p.english + "province", p.chinese, p.chinese + p.suffix} {
			names[name] = p.region
		}
	}
	return names
})

// Distance ranks how near two regions are, from [SameSubdivision] to [Far]. An
// unknown region is far from every region, itself included. It does not allocate.
func (r Region) Distance(o Region) int {
	switch {
	case r.country() == "" || r.country() != o.country():
		return Far
	case r == o && r != r.country():
		return SameSubdivision
	case r.part() != noPart && r.part() == o.part():
		return SamePart
	}
	return SameCountry
}

func (r Region) country() Region { return r[:min(len(r), 2)] }

// replaces reports whether r, from a later source, takes the place of under. A
// country adds nothing to one of its own subdivisions.
func (r Region) replaces(under Region) bool {
	return r != "" && (r == under || r != under.country())
}
