// Package units reads sizes, rates and durations as operators spell them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes.
type Size int64

// ParseSize reads "2TiB", "500 GB" or "1024".
func ParseSize(s string) (Size, error) {
	n, err := humanize.ParseBytes(strings.TrimSpace(s))
	if err != nil || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, fmt.Errorf("%q is not a size such as 500GB or 2TiB", s)
	}
	return Size(n), nil
}

func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// Rate is a number of bytes a second.
type Rate int64

var rateForm = regexp.MustCompile(`^([0-9.]+\s*(?i:[kmgt]i?)?)(|B|B/s|Bps|(?i:bits?(?:/s)?)|b|b/s|bps)$`)

// ParseRate reads bits a second, as in "1Gbit", "50Mbps" and "10G", or bytes a
// second when the unit has a capital B, as in "100MB/s". A bare number other
// than 0 is refused, because it could be either.
func ParseRate(s string) (Rate, error) {
	bad := fmt.Errorf("%q is not a rate such as 1Gbit or 100MB/s", s)
	parts := rateForm.FindStringSubmatch(strings.TrimSpace(s))
	if parts == nil {
		return 0, bad
	}
	n, err := ParseSize(parts[1])
	unit := parts[2]
	switch {
	case err != nil, n > 0 && unit == "" && strings.Trim(parts[1], "0123456789. ") == "":
		return 0, bad
	case unit == "B" || unit == "B/s" || unit == "Bps":
		return Rate(n), nil
	}
	return Rate((n + 7) / 8), nil
}

func (r Rate) String() string { return humanize.SIWithDigits(float64(r)*8, 1, "bit/s") }

// ParseDuration reads what time.ParseDuration does, and days: "7d", "1d12h".
// A duration is never negative.
func ParseDuration(s string) (time.Duration, error) {
	bad := fmt.Errorf("%q is not a duration such as 90s, 72h or 7d", s)
	rest := strings.ToLower(strings.TrimSpace(s))
	if days, after, ok := strings.Cut(rest, "d"); ok {
		n, err := strconv.ParseFloat(days, 64)
		if err != nil {
			return 0, bad
		}
		rest = strconv.FormatFloat(n*24, 'f', -1, 64) + "h" + after
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 {
		return 0, bad
	}
	return d, nil
}
