package iplib

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var sampleOptions = map[string]Options{
	"cidr-list.txt":     {Carrier: "telecom"},
	"qqwry-gb18030.txt": {Encoding: "gb18030"},
}

func mustParse(t testing.TB, text string, o Options) *Source {
	t.Helper()
	s, err := Parse([]byte(text), o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func readSample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expectPlaces(t *testing.T, table *Table, want map[string]Place) {
	t.Helper()
	for addr, p := range want {
		if got := table.Lookup(netip.MustParseAddr(addr)); got != p {
			t.Errorf("%s is %+v; want %+v", addr, got, p)
		}
	}
}

func TestSamplesReadAlikeHoweverTheyAreSaved(t *testing.T) {
	byASN := [3]Place{{"telecom", 4134, ""}, {"unicom", 4837, ""}}
	byName := [3]Place{{"telecom", 0, "CN-GD"}, {"unicom", 0, "CN-BJ"}, {Region: "JP"}}
	savings := map[string]func(string) string{
		"as is":      func(s string) string { return s },
		"CRLF":       strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace,
		"CR":         strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace,
		"blank rows": strings.NewReplacer("\n", "\n \n").Replace,
		"title":      func(s string) string { return "Our \"ranges\", 2024-03-01\n\n" + strings.TrimPrefix(s, "\ufeff") },
		"no newline": strings.TrimSpace,
	}
	for name, want := range map[string][3]Place{
		"asn-ranges.csv": byASN, "asn-ranges-numeric.csv": byASN, "geolite2-asn-blocks.csv": byASN, "iptoasn.tsv": byASN,
		"ip2region-v2.txt": byName, "ip2region-v3.txt": byName, "ip2region-v3.13.txt": byName, "qqwry-gb18030.txt": byName,
		"operator-sheet.csv": {byName[0], byName[1]},
		"nginx-geo.conf":     {{Carrier: "telecom"}, {Carrier: "unicom"}},
		"cidr-list.txt":      {{Carrier: "telecom"}},
	} {
		for saving, save := range savings {
			t.Run(name+"/"+saving, func(t *testing.T) {
				table := Build(Named{name, mustParse(t, save(readSample(t, name)), sampleOptions[name])})
				expectPlaces(t, table, map[string]Place{"192.0.2.1": want[0], "198.51.100.1": want[1], "203.0.113.1": want[2]})
			})
		}
	}
}

func TestOtherWaysToWriteAList(t *testing.T) {
	named, placed, numbered := Place{Carrier: "telecom"}, Place{"telecom", 0, "CN-GD"}, Place{"telecom", 4134, ""}
	for text, want := range map[string]Place{
		"192.0.2.0/24 China Telecom":                                 named,
		"192.0.2.77/24,telecom # host bits":                          named,
		"192.0.2.1\ttelecom":                                         named,
		"::ffff:192.0.2.0/120 telecom":                               named,
		"192.0.2.0/24\ttelecom;\n":                                   named,
		"geo $c { ranges; 192.0.2.0-192.0.2.9 'telecom'; }":          named,
		"192.0.2.0 - 192.0.2.255 China Telecom CN-GD":                placed,
		",192.0.2.0/24,广东电信,cn-gd,,":                                 placed,
		"192.0.2.0/24|广东|电信":                                         placed,
		"192.0.2.0 192.0.2.255 中国–广东–深圳 电信":                          placed,
		"REGION\tNote\tISP\tCIDR\n广东\t\"x\"\t电信\t192.0.2.0/24":       placed,
		"ip,isp,country,province\n192.0.2.1,telecom,CN,GD":           placed,
		"ip,carrier,note\n192.0.2.1,telecom,\"two\nlines\"":          named,
		"ip,carrier\n192.0.2.2,unicom\nip,carrier\n192.0.2.1,电信":     named,
		"For 192.0.0.0/8\nip;carrier\n192.0.2.1;telecom":             named,
		"192.0.2.0/24 AS4134":                                        numbered,
		"network,carrier\n192.0.2.0/24,as4134":                       numbered,
		"192.0.2.0/24\t4134\tCaf\ufffd \"Net":                        numbered,
		"192.0.2.0/24,4134.0":                                        numbered,
		"192.0.2.0/24,4200000000,Private":                            {"AS4200000000", 4200000000, ""},
		"192.0.2.0/24 CN-GD":                                         {Region: "CN-GD"},
		"geo $c {\n192.0.2.0/24 cu;\n}":                              {Carrier: "cu"},
		"192.0.2.0|192.0.2.255|英国|0|0|0|BT":                          {"bt", 0, "GB"},
		"192.0.2.0|192.0.2.255|中国|0|香港|0|联通":                         {Region: "HK"},
		"192.0.2.0 192.0.2.255 德国 德国电信":                              {Region: "DE"},
		"0.0.0.0|0.0.0.9|0|0|0|0|0\n192.0.2.1|192.0.2.1|中国|0|0|0|CN": {Region: "CN"},
	} {
		t.Run(text, func(t *testing.T) {
			expectPlaces(t, Build(Named{"list", mustParse(t, text, Options{})}), map[string]Place{"192.0.2.1": want})
		})
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	one := Options{Carrier: "telecom"}
	for _, c := range []struct {
		text string
		o    Options
		want string
	}{
		{"192.0.2.0/24\n\n# note\n192.0.2.0/33\n", one, `line 4: "192.0.2.0/33" is not a CIDR prefix`},
		{"192.0.2.300/24\n192.0.2.0/24\n", one, "line 1: "},
		{"Title\n192.0.2\n192.0.2.0/24\n", one, "line 2: "},
		{"192.0.2.0/24\noops\n", one, "line 2: "},
		{"192.0.2.0/24\n192.0.3.0/24 unicom\n", one, `line 2: unexpected "unicom"`},
		{"fe80::1%eth0\n", one, "line 1: "},
		{"192.0.2.0/24,4134\n#REF!,4837\n", Options{}, "line 2: #REF!"},
		{"NaN,3221226239,4134\n3325256704,3325256959,4837\n", Options{}, "line 1: "},
		{"192.0.2.0,192.0.2.9,a\n,192.0.3.9,a\n", Options{}, "line 2: "},
		{"192.0.2.9,192.0.2.0,4134\n", Options{}, "line 1: the range from 192.0.2.9 to 192.0.2.0 ends before"},
		{"192.0.2.0,2001:db8::,4134\n", Options{}, "mixes IPv4 and IPv6"},
		{"192.0.2.0/24,4294967296\n", Options{}, "not an AS number"},
		{"192.0.2.0/24,4.134E+03\n", Options{}, "not an AS number"},
		{"192.0.2.0/24,a\n192.0.3.0/24\n", Options{}, "line 2: the carrier or ASN is missing"},
		{"T\nip,carrier\n192.0.2.1,\"open\n192.0.2.2,b\n", Options{}, "line 3: "},
		{"ip,carrier\n192.0.2.1,Acme, Inc\n", Options{}, "line 2: 3 columns"},
		{"ip,carrier,region\n192.0.2.1,a,CN-ZZ\n", Options{}, `line 2: region "CN-ZZ"`},
		{"192.0.2.0|192.0.2.9|中国|0|0|0|电信\n192.0.3.0|192.0.3.9|中国|0\n", Options{}, "line 2: "},
		{"192.0.2.0|192.0.2.9|中国|广东省|深圳市|电信|note\n", Options{}, "line 1: "},
		{"geo $c {\ninclude more.conf;\n}", Options{}, `line 2: nginx's "include"`},
		{"192.0.2.0,192.0.2.9,AU\n", Options{}, "countries or carriers"},
		{"192.0.2.0/24\n", Options{}, "give one with --carrier"},
		{"192.0.2.0/24 unicom\n", one, "leave it out"},
		{readSample(t, "qqwry-gb18030.txt"), Options{}, "line 1: not UTF-8 text: name the file's encoding with --encoding"},
		{"192.0.2.0/24\n\xff\n", Options{Encoding: "gb18030"}, "line 2: not gb18030"},
		{"192.0.2.0/24\n", Options{Encoding: "klingon"}, `--encoding "klingon"`},
		{"<html>\n<p>Not found</p>\n", one, "line 1: "},
		{"\x1f\x8b\x08\x00", one, "unpack it"},
		{"PK\x03\x04\x14\x00", one, "save the sheet as CSV"},
		{"ip,carrier\n,a\n", Options{}, "line 2: an address is missing"},
		{"# nothing\n", one, "no address ranges"},
		{"\xab\xcd\xefMaxMind.com", Options{}, "mmdb"},
	} {
		if s, err := Parse([]byte(c.text), c.o); s != nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%q) = %v; want an error with %q", c.text, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	samples, _ := filepath.Glob("testdata/*.*")
	for _, path := range samples {
		o := sampleOptions[filepath.Base(path)]
		f.Add([]byte(readSample(f, filepath.Base(path))), string(o.Carrier), o.Encoding)
	}
	f.Add(writeMMDB(f, "GeoLite2-ASN", record{"autonomous_system_number": asn4134}), "", "")
	f.Fuzz(func(t *testing.T, data []byte, carrier, encoding string) {
		s, err := Parse(data, Options{Carrier(carrier), encoding})
		if err != nil {
			return
		}
		if again, err := Decode(s.Encode()); err != nil || again.Len() != s.Len() || s.Len() == 0 {
			t.Fatalf("%d ranges do not survive encoding: %v", s.Len(), err)
		}
	})
}
