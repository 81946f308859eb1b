package units

import (
	"testing"
	"time"
)

func TestRatesAreBitsUnlessTheyHaveACapitalB(t *testing.T) {
	for text, want := range map[string]Rate{
		"1Gbit": 125e6, "1 gbit/s": 125e6, "50Mbps": 6.25e6, "10G": 1.25e9, "2.5Gb": 312.5e6,
		"100MB/s": 100e6, "1MiB/s": 1 << 20, "800bit": 100, "0": 0,
	} {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "100", "fast", "-1Gbit", "1,5Gbit", "1Gbyte per day"} {
		if got, err := ParseRate(text); err == nil {
			t.Errorf("ParseRate(%q) = %d; want an error", text, got)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"2TiB": 2 << 40, "500 GB": 500e9, "1.5gib": 3 << 29, "1024": 1024} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "1,5GB", "-1", "9EiB", "big"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d; want an error", text, got)
		}
	}
}

func TestDurationsTakeDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "7d": 168 * time.Hour, "1D12h": 36 * time.Hour, "0": 0} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("ParseDuration(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "3", "-1h", "d", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("ParseDuration(%q) = %v; want an error", text, got)
		}
	}
}
