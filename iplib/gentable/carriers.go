package main

import (
	"regexp"
	"slices"
)

// carriers recognises each built-in carrier's networks by registered name. The
// listed ASNs count whatever they are called. The rules are model-labelled.
var carriers = []struct {
	name       string // of the constant in iplib
	registered *regexp.Regexp
	asns       []int
}{
	// China Telecom registers its city networks as "CITY, X Province, P.R.China."
	{"telecom", regexp.MustCompile(`(?i)\bchina ?(telecom|net\b)|provincial net of CT$|^(chongqing|yunnan) telecom$|province, P\.R\.China\.?$`),
		[]int{4134, 4809, 4811, 4812, 4847, 23724, 140292}},
	{"unicom", regexp.MustCompile(`(?i)\bchina (unicom|netcom)|^cncgroup|^unicom .* province|^chongqing cnc`),
		[]int{4808, 4837, 9929, 17621, 17622, 17623, 17816}},
	{"mobile", regexp.MustCompile(`(?i)\bchina (mobile|tietong)`),
		[]int{9394, 9808, 24138, 24400, 24444, 24445, 24547, 56040, 56041, 56042, 56044, 56045, 56046, 56047, 56048}},
	{"cernet", regexp.MustCompile(`(?i)\bcernet2?\b|^china education and research network`), []int{4538, 23910, 24364}},
	{"cstnet", regexp.MustCompile(`(?i)^cstnet\b`), []int{7497}},
	{"drpeng", regexp.MustCompile(`(?i)\bdr\.? ?peng\b|dian-xin-tong`), []int{17964}},
}

// The carriers' arms abroad are separate networks, and keep their own ASNs as names.
var (
	overseasASNs = []int{10099, 23764, 58453, 58807}
	overseasName = regexp.MustCompile(`(?i)international|global|hong ?kong|\(H\.K\.\)|macau|america|europe|africa|singapore|indonesia|operations`)
)

// carrierOf returns "" for a network of no built-in carrier.
func carrierOf(asn int, registered string) string {
	overseas := slices.Contains(overseasASNs, asn) || overseasName.MatchString(registered)
	for _, c := range carriers {
		if slices.Contains(c.asns, asn) || !overseas && c.registered.MatchString(registered) {
			return c.name
		}
	}
	return ""
}
