package iplib

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "spate/internal/seeded"
)

func TestSpellingsOfOneCarrierAreEqual(t *testing.T) {
	for want, spellings := range map[Carrier][]string{
		"telecom":   {"telecom", "China Telecom", "china-telecom", "电信", "中国电信", "CHINANET", "广东电信", "Chinanet Jiangsu", "ＴＥＬＥＣＯＭ"},
		"unicom":    {"UNICOM", "联通", "网通", "China Netcom", "CNC"},
		"mobile":    {"China Mobile", "CMCC", "移动", "铁通", "Tietong"},
		"cernet":    {"CERNET", "教育网"},
		"cstnet":    {"科技网"},
		"drpeng":    {"Dr. Peng", "鹏博士"},
		"AS7922":    {"as7922", "AS 7922", "ASN7922", "7922", "AS07922"},
		"t-mobile":  {"T-Mobile"},
		"astound":   {"Astound"},
		"中华电信":      {"中华电信"},
		"my office": {" My \t Office "},
		"":          {"", " "},

		"AS4294967295":           {"as4294967295"},
		"china mobile hong kong": {"China Mobile Hong Kong"},
	} {
		for _, s := range spellings {
			if got, err := ParseCarrier(s); got != want || err != nil {
				t.Errorf("ParseCarrier(%q) = %q, %v; want %q", s, got, err, want)
			}
		}
	}
	for _, s := range []string{"AS0", "AS4294967296", "a\x1b[0m", "\xff", strings.Repeat("x", 129)} {
		if got, err := ParseCarrier(s); err == nil {
			t.Errorf("ParseCarrier(%q) = %q; want an error", s, got)
		}
	}
}

func TestCanonicalCarrierParsesToItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, _ := ParseCarrier(rapid.String().Draw(t, "name"))
		if again, err := ParseCarrier(string(c)); again != c || err != nil {
			t.Fatalf("%+q became %+q, %v", c, again, err)
		}
	})
}

func TestParseRegion(t *testing.T) {
	for s, want := range map[string]Region{
		"cn-gd": "CN-GD", " CN_BJ ": "CN-BJ", "CN-44": "CN-GD", "广东省": "CN-GD", "Shaanxi": "CN-SN", "CN-HK": "HK",
		"cn": "CN", "日本": "JP", "United States": "US", "us-ca": "US-CA", "UK": "GB", "": "",
	} {
		if got, err := ParseRegion(s); got != want || err != nil {
			t.Errorf("ParseRegion(%q) = %q, %v; want %q", s, got, err, want)
		}
	}
	for _, s := range []string{"CN-XX", "ZZ", "CN-", "south", "US-CALI", "?"} {
		if got, err := ParseRegion(s); err == nil {
			t.Errorf("ParseRegion(%q) = %q; want an error", s, got)
		}
	}
}

func TestDistance(t *testing.T) {
	for _, c := range []struct {
		a, b Region
		want int
	}{
		{"CN-GD", "CN-GD", SameSubdivision}, {"CN-GD", "CN-GX", SamePart}, {"CN-GD", "CN-BJ", SameCountry},
		{"CN-GD", "CN", SameCountry}, {"CN", "CN", SameCountry}, {"US-SC", "US-GZ", SameCountry},
		{"CN-SC", "US-SC", Far}, {"CN", "", Far}, {"", "", Far},
	} {
		if there, back := c.a.Distance(c.b), c.b.Distance(c.a); there != c.want || back != c.want {
			t.Errorf("%q to %q is %d and back is %d; want %d", c.a, c.b, there, back, c.want)
		}
	}
}

func TestPlaceIsOnItsCarrierAndItsOwnASN(t *testing.T) {
	p := Place{Carrier: "telecom", ASN: 4134}
	for c, want := range map[Carrier]bool{"telecom": true, "AS4134": true, "AS4812": false, "AS413": false, "unicom": false, "": false} {
		if p.On(c) != want {
			t.Errorf("On(%q) = %v", c, !want)
		}
		if (Place{}).On(c) {
			t.Errorf("an unknown place is on %q", c)
		}
	}
}
