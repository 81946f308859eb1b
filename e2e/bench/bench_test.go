//go:build linux

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"spate/e2e/harness"
	_ "spate/internal/seeded"
)

func TestDraftsMatchEditsOfPlainBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), payloadName)
	rapid.Check(t, func(t *rapid.T) {
		d := newDraft(200)
		want, first := bytes.Clone(d.history), d.spans
		for range 10 {
			at := rapid.IntRange(0, len(want)).Draw(t, "at")
			cut, insert := rapid.IntRange(0, len(want)-at).Draw(t, "cut"), rapid.IntRange(0, 50).Draw(t, "insert")
			d.splice(at, cut, insert)
			want = slices.Replace(want, at, at+cut, d.history[len(d.history)-insert:]...)
			first = slices.Concat(first, d.spans)
		}
		if _, err := d.save(path); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Fatalf("the draft is %x, want %x", got, want)
		}
		if got := distinct(first); got != len(d.history) {
			t.Fatalf("all versions have %d distinct bytes, want %d", got, len(d.history))
		}
	})
}

func TestOnlyAnExactCopyPasses(t *testing.T) {
	p, err := randomFile(256*kib)(&options{scale: 1}, filepath.Join(t.TempDir(), payloadName))
	harness.Check(t, err)
	original, err := os.ReadFile(p.path)
	harness.Check(t, err)
	last := len(original) - 1
	for name, data := range map[string][]byte{
		"exact": original, "short": original[:last], "empty": nil,
		"long": slices.Concat(original, []byte{0}), "flipped": slices.Concat(original[:last], []byte{^original[last]}),
	} {
		dir := t.TempDir()
		harness.Check(t, os.WriteFile(filepath.Join(dir, payloadName), data, 0o600))
		if err := p.compare(t.Context(), onDisk(dir)); (err == nil) != (name == "exact") {
			t.Errorf("the %s copy: %v", name, err)
		}
	}
}

func TestLaterRunsMergeIntoTheVerdicts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	for _, r := range []result{
		{System: libtorrent, Scale: 1, Samples: []sample{{seconds: 50}}},
		{System: spate, Scale: 1, Samples: []sample{{seconds: 99}}},
		{System: spate, Scale: 1, Samples: []sample{{seconds: 90, lineTime: 20}, {seconds: 24}, {seconds: 25}}},
		{System: libtorrent, Scale: 0.1, Samples: []sample{{seconds: 1}}},
	} {
		r.Scenario = "large"
		harness.Check(t, mergeResult(path, r))
	}
	results, err := loadResults(path)
	harness.Check(t, err)
	table := targetsTable(medians{results: results, scale: 1}, spreadScenarios)
	for _, want := range []string{
		"| time over line time | 1.250 | at most 1.02 | NO |",
		"| copies |  | at most 1.02 | not measured |",
		"| speed over libtorrent's | 2.000 | at least 2 | yes |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}
}
