package iplib

import (
	"bytes"
	"net"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
)

type (
	record = mmdbtype.Map
	str    = mmdbtype.String
)

const asn4134 = mmdbtype.Uint32(4134)

// writeMMDB gives the record to 192.0.2.0/24 and to 2001:db8::/32.
func writeMMDB(t testing.TB, databaseType string, r record) []byte {
	t.Helper()
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: databaseType, IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	for _, cidr := range []string{"192.0.2.0/24", "2001:db8::/32"} {
		_, network, _ := net.ParseCIDR(cidr)
		if err := tree.Insert(network, r); err != nil {
			t.Fatal(err)
		}
	}
	var b bytes.Buffer
	if _, err := tree.WriteTo(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestMMDB(t *testing.T) {
	china, guangdong := record{"iso_code": str("CN")}, mmdbtype.Slice{record{"iso_code": str("GD")}}
	for databaseType, c := range map[string]struct {
		record record
		want   Place
	}{
		"GeoLite2-ASN":         {record{"autonomous_system_number": mmdbtype.Uint32(4200000000)}, Place{"AS4200000000", 4200000000, ""}},
		"GeoIP2-ISP":           {record{"autonomous_system_number": mmdbtype.Uint32(7922), "isp": str("Comcast Cable")}, Place{"comcast cable", 7922, ""}},
		"GeoIP2-Precision-ISP": {record{"autonomous_system_number": asn4134, "isp": str("No.31 Street")}, Place{"telecom", 4134, ""}},
		"GeoLite2-Country":     {record{"country": china}, Place{Region: "CN"}},
		"GeoLite2-City":        {record{"country": china, "subdivisions": guangdong}, Place{Region: "CN-GD"}},
		"DBIP-City-Lite":       {record{"country": china, "subdivisions": mmdbtype.Slice{record{"names": record{"en": str("Guangdong")}}}}, Place{Region: "CN-GD"}},
		"GeoIP2-Enterprise":    {record{"country": china, "traits": record{"isp": str("China Unicom")}}, Place{"unicom", 0, "CN"}},
		"ipinfo lite":          {record{"asn": str("AS4134"), "country": str("China"), "country_code": str("CN")}, Place{"telecom", 4134, "CN"}},
		"asn ipvAll":           {record{"autonomous_system_number": asn4134}, Place{"telecom", 4134, ""}},
		"city ipvAll":          {record{"country_code": str("CN"), "state1": str("Guangdong")}, Place{Region: "CN-GD"}},
		"home-made city":       {record{"country": china, "subdivisions": guangdong}, Place{Region: "CN-GD"}},
	} {
		t.Run(databaseType, func(t *testing.T) {
			s := mustParse(t, string(writeMMDB(t, databaseType, c.record)), Options{})
			if s.Len() != 2 {
				t.Errorf("%d ranges; want 2, without the IPv6 aliases of IPv4", s.Len())
			}
			expectPlaces(t, Build(Named{"db", s}), map[string]Place{"192.0.2.255": c.want, "2001:db8::1": c.want, "192.0.3.0": {}})
		})
	}
}

func TestMMDBWithNothingUsefulIsRefused(t *testing.T) {
	if _, err := Parse(writeMMDB(t, "GeoIP2-Domain", record{"domain": str("example.com")}), Options{}); err == nil {
		t.Error("a database of domains was imported")
	}
}
