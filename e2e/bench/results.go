//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"spate/internal/atomicfile"
)

const resultsFormat = 1

// A metric names a figure, with its unit.
type metric string

const (
	seconds        metric = "seconds"
	copies         metric = "copies"
	cpuSeconds     metric = "CPU s" // of all Spate's processes in the timed part
	lineTime       metric = "line time s"
	enteredMiB     metric = "MiB into an IDC"
	goodput        metric = "Mbit/s"
	coordinatorRSS metric = "coordinator MiB" // peak resident memory, of the largest
	nodeRSS        metric = "node MiB"
	putRSS         metric = "put MiB"
)

// A sample is the figures of one run.
type sample map[metric]float64

func (s sample) String() string {
	var parts []string
	for _, m := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, fmt.Sprintf("%s %s", m, number(s[m])))
	}
	return strings.Join(parts, "; ")
}

// number gives about four digits, and nothing for NaN.
func number(x float64) string {
	if math.IsNaN(x) {
		return ""
	}
	whole := len(strconv.Itoa(int(math.Abs(x))))
	return strconv.FormatFloat(x, 'f', max(0, 4-whole), 64)
}

// A result is the latest runs of one system in one scenario at one scale.
type result struct {
	Scenario string    `json:"scenario"`
	System   system    `json:"system"`
	Scale    scale     `json:"scale"`
	Taken    time.Time `json:"taken"`
	Failed   bool      `json:"failed,omitempty"`
	Samples  []sample  `json:"samples"`
}

// median returns the median of each figure.
func (r result) median() sample {
	columns := map[metric][]float64{}
	for _, s := range r.Samples {
		for m, x := range s {
			columns[m] = append(columns[m], x)
		}
	}
	middle := sample{}
	for m, column := range columns {
		middle[m] = median(column)
	}
	return middle
}

func median(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type resultsFile struct {
	Format  int      `json:"format"`
	Results []result `json:"results"`
}

func loadResults(path string) ([]result, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var file resultsFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if file.Format != resultsFormat {
		return nil, fmt.Errorf("%s has format %d, but this program reads format %d", path, file.Format, resultsFormat)
	}
	return file.Results, nil
}

func mergeResult(path string, r result) error {
	results, err := loadResults(path)
	if err != nil {
		return err
	}
	results = slices.DeleteFunc(results, func(old result) bool {
		return old.Scenario == r.Scenario && old.System == r.System && old.Scale == r.Scale
	})
	data, err := json.MarshalIndent(resultsFile{Format: resultsFormat, Results: append(results, r)}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'))
}

// medians looks up the results of one scenario at one scale.
type medians struct {
	results  []result
	scale    scale
	scenario string
}

func (v medians) in(scenario string) medians {
	v.scenario = scenario
	return v
}

// ran returns the scenario's results, Spate's first.
func (v medians) ran() (found []result) {
	for _, sys := range systems {
		for _, r := range v.results {
			if r.Scenario == v.scenario && r.System == sys && r.Scale == v.scale {
				found = append(found, r)
			}
		}
	}
	return found
}

// of returns NaN for what has not been measured.
func (v medians) of(sys system, m metric) float64 {
	for _, r := range v.ran() {
		if x, ok := r.median()[m]; ok && r.System == sys {
			return x
		}
	}
	return math.NaN()
}
