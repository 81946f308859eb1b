package iplib

import (
	"strings"
	"unicode"
)

// part is one of the seven customary divisions of mainland China.
type part uint8

const (
	noPart part = iota
	north
	northEast
	east
	central
	south
	southWest
	northWest
)

var provinces = []struct {
	region                   Region
	number                   string // the code until 2017, which older databases use
	part                     part
	english, chinese, suffix string
}{
	{"CN-BJ", "11", north, "beijing", "北京", "市"},
	{"CN-TJ", "12", north, "tianjin", "天津", "市"},
	{"CN-HE", "13", north, "hebei", "河北", "省"},
	{"CN-SX", "14", north, "shanxi", "山西", "省"},
	{"CN-NM", "15", north, "innermongolia", "内蒙古", "自治区"},
	{"CN-LN", "21", northEast, "liaoning", "辽宁", "省"},
	{"CN-JL", "22", northEast, "jilin", "吉林", "省"},
	{"CN-HL", "23", northEast, "heilongjiang", "黑龙江", "省"},
	{"CN-SH", "31", east, "shanghai", "上海", "市"},
	{"CN-JS", "32", east, "jiangsu", "江苏", "省"},
	{"CN-ZJ", "33", east, "zhejiang", "浙江", "省"},
	{"CN-AH", "34", east, "anhui", "安徽", "省"},
	{"CN-FJ", "35", east, "fujian", "福建", "省"},
	{"CN-JX", "36", east, "jiangxi", "江西", "省"},
	{"CN-SD", "37", east, "shandong", "山东", "省"},
	{"CN-HA", "41", central, "henan", "河南", "省"},
	{"CN-HB", "42", central, "hubei", "湖北", "省"},
	{"CN-HN", "43", central, "hunan", "湖南", "省"},
	{"CN-GD", "44", south, "guangdong", "广东", "省"},
	{"CN-GX", "45", south, "guangxi", "广西", "壮族自治区"},
	{"CN-HI", "46", south, "hainan", "海南", "省"},
	{"CN-CQ", "50", southWest, "chongqing", "重庆", "市"},
	{"CN-SC", "51", southWest, "sichuan", "四川", "省"},
	{"CN-GZ", "52", southWest, "guizhou", "贵州", "省"},
	{"CN-YN", "53", southWest, "yunnan", "云南", "省"},
	{"CN-XZ", "54", southWest, "tibet", "西藏", "自治区"},
	{"CN-SN", "61", northWest, "shaanxi", "陕西", "省"},
	{"CN-GS", "62", northWest, "gansu", "甘肃", "省"},
	{"CN-QH", "63", northWest, "qinghai", "青海", "省"},
	{"CN-NX", "64", northWest, "ningxia", "宁夏", "回族自治区"},
	{"CN-XJ", "65", northWest, "xinjiang", "新疆", "维吾尔自治区"},
	// Chinese lists file these as provinces. Their networks are separate from the
	// mainland's, and other databases give them the two-letter codes.
	{"TW", "71", noPart, "taiwan", "台湾", "省"},
	{"HK", "91", noPart, "hongkong", "香港", "特别行政区"},
	{"MO", "92", noPart, "macau", "澳门", "特别行政区"},
}

// parts is indexed by a province's two letters, because Distance runs for every
// node on every redirect.
var parts = func() (t [32][32]part) {
	for _, p := range provinces {
		if p.part != noPart {
			t[p.region[3]%32][p.region[4]%32] = p.part
		}
	}
	return t
}()

func (r Region) part() part {
	if len(r) != len("CN-GD") || r.country() != "CN" {
		return noPart
	}
	return parts[r[3]%32][r[4]%32]
}

// provinceByCode takes what follows "CN-".
func provinceByCode(code string) Region {
	for _, p := range provinces {
		if code == p.number || code == string(p.region[len(p.region)-2:]) {
			return p.region
		}
	}
	return ""
}

// withoutProvince turns a squashed "广东电信" or "chinatelecomguangdong" into the
// name of the national carrier.
func withoutProvince(name string) string {
	for _, p := range provinces {
		if p.part == noPart {
			continue
		}
		if rest, ok := strings.CutPrefix(name, p.chinese); ok {
			return strings.TrimPrefix(rest, p.suffix)
		}
		if rest, ok := strings.CutPrefix(name, p.english); ok {
			return rest
		}
		if rest, ok := strings.CutSuffix(name, p.english); ok {
			return rest
		}
	}
	return name
}

// locate finds the country or province that a Chinese postal address starts
// with, as in "广东省深圳市" or "中国–广东–深圳".
func locate(address string) Region {
	address, inChina := strings.CutPrefix(squash(address), "中国")
	var longest Region
	for i, r := range address {
		if !unicode.Is(unicode.Han, r) || i > 36 { // no name is longer
			break
		}
		if region := regionNames()[address[:i+len(string(r))]]; region != "" {
			longest = region
		}
	}
	if longest == "" && inChina {
		return "CN"
	}
	return longest
}
