package iplib

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Carrier is an ISP's canonical name: "telecom", "AS7922", or an operator's own
// name in lower case. The empty string is unknown.
type Carrier string

const (
	telecom Carrier = "telecom"
	unicom  Carrier = "unicom"
	mobile  Carrier = "mobile"
	cernet  Carrier = "cernet"
	cstnet  Carrier = "cstnet"
	drpeng  Carrier = "drpeng"

	asPrefix      = "AS"
	maxCarrierLen = 128
)

// chineseCarriers lists the spellings of the built-in carriers. The English ones
// are squashed, and a leading "China" or "中国" is left out.
var chineseCarriers = []struct {
	carrier          Carrier
	chinese, english []string
}{
	{cernet, []string{"教育网", "教育和科研计算机网", "教育網"}, []string{"cernet", "cernet2", "educationandresearchnetwork"}},
	{cstnet, []string{"科技网", "科技網"}, []string{"cstnet", "scienceandtechnologynetwork"}},
	{drpeng, []string{"鹏博士", "鵬博士"}, []string{"drpeng"}},
	{telecom, []string{"电信", "電信"}, []string{"telecom", "chinanet", "ctcc", "dianxin"}},
	{unicom, []string{"联通", "网通", "聯通", "網通"}, []string{"unicom", "netcom", "cnc", "cncgroup", "china169", "cucc", "liantong"}},
	{mobile, []string{"移动", "铁通", "移動", "鐵通"}, []string{"mobile", "cmcc", "cmnet", "tietong", "railcom", "yidong"}},
}

var carrierBySpelling = func() map[string]Carrier {
	m := map[string]Carrier{}
	for _, c := range chineseCarriers {
		for _, s := range c.chinese {
			m[s], m["中国"+s], m["中國"+s] = c.carrier, c.carrier, c.carrier
		}
		for _, s := range c.english {
			m[s], m["china"+s] = c.carrier, c.carrier
		}
	}
	return m
}()

// ParseCarrier returns the canonical form of a carrier's name: "China Telecom",
// "电信" and "CHINANET" are "telecom", "as7922" and "7922" are "AS7922", and any
// other name is put in lower case. A blank name is the unknown carrier.
func ParseCarrier(s string) (Carrier, error) {
	// Lower case can compose where upper case cannot, hence the second pass.
	name := norm.NFKC.String(strings.ToLower(norm.NFKC.String(s)))
	name = strings.Join(strings.Fields(name), " ")
	if !utf8.ValidString(s) || !wellFormedCarrier(name) {
		return "", fmt.Errorf("carrier %s must be printable text of at most %d bytes", quote(s), maxCarrierLen)
	}
	if isDigits(asDigits(name)) {
		asn, err := parseASN(name)
		if err != nil || asn == 0 {
			return "", fmt.Errorf("carrier %s is not an AS number from 1 to 4294967295", quote(s))
		}
		return asCarrier(asn), nil
	}
	if c, ok := carrierBySpelling[withoutProvince(squash(name))]; ok {
		return c, nil
	}
	return Carrier(name), nil
}

func wellFormedCarrier(name string) bool {
	return len(name) <= maxCarrierLen && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

func (c Carrier) builtIn() bool { return c != "" && carrierBySpelling[string(c)] == c }

// carrierMentioned finds a built-in carrier in Chinese free text, such as "联通ADSL".
func carrierMentioned(text string) Carrier {
	for _, c := range chineseCarriers {
		for _, s := range c.chinese {
			if strings.Contains(text, s) {
				return c.carrier
			}
		}
	}
	return ""
}

func asCarrier(asn uint32) Carrier {
	return Carrier(asPrefix + strconv.FormatUint(uint64(asn), 10))
}

// parseASN reads "4134" or "AS4134". Lists use zero for addresses that nobody announces.
func parseASN(s string) (uint32, error) {
	n, err := strconv.ParseUint(asDigits(s), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is not an AS number", quote(s))
	}
	return uint32(n), nil
}

// asDigits strips "AS", and the ".0" that data frames give to whole numbers.
func asDigits(s string) string {
	s = strings.TrimSuffix(s, ".0")
	if len(s) > len(asPrefix) && strings.EqualFold(s[:len(asPrefix)], asPrefix) {
		return strings.TrimLeft(s[len(asPrefix):], "nN ")
	}
	return s
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// squash keeps only letters and digits, in lower case, so that spellings compare equal.
func squash(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, s)
}

// quote shows a user's text in an error, escaped and cut short.
func quote(s string) string { return fmt.Sprintf("%.60q", s) }
