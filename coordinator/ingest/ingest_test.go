package ingest

import (
	"testing"

	"spate/internal/name"
)

func TestTemporaryNames(t *testing.T) {
	for temporary, want := range map[name.Path]name.Path{
		"d/.in.a.zip": "d/a.zip", "a.zip.filepart": "a.zip", "a.zip.part": "a.zip", "d/a.zip.0f3c9a1e.partial": "d/a.zip",
		"a.zip": "", "a.tmp/b": "", "d/.part": "", "d/...part": "", "-.tmp": "",
	} {
		if got := standsFor(temporary); got != want {
			t.Errorf("%q stands for %q, want %q", temporary, got, want)
		}
	}
}

func TestPortRanges(t *testing.T) {
	for text, want := range map[string]portRange{"": {}, "2000": {2000, 2000}, "50000-65535": {50000, 65535}} {
		if got, err := parsePortRange(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"0-10", "9-8", "1-65536", "1-", "-1", "a", "1-2-3"} {
		if got, err := parsePortRange(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}
