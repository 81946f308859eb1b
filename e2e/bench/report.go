//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// report prints the tables, and with -report also writes them and the chart.
func report(o *options, scenarios []scenario) error {
	results, err := loadResults(o.results)
	if err != nil {
		return err
	}
	v := medians{results: results, scale: o.scale}
	var tables string
	for _, s := range scenarios {
		if usual, ok := strings.CutSuffix(s.name, tenfold); ok {
			tables += growthTable(v.in(usual), v.in(s.name))
		}
	}
	scenarios = slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return slices.ContainsFunc(operationScenarios, func(o scenario) bool { return o.name == s.name })
	})
	if len(scenarios) > 0 {
		tables += figuresTable(v, scenarios) + "\n" + targetsTable(v, scenarios)
	}
	if o.scale != 1 {
		tables += fmt.Sprintf("\nMeasured at scale %v. The targets are meant for scale 1.\n", o.scale)
	}
	fmt.Print(tables)
	if o.report == "" {
		return nil
	}
	return errors.Join(
		os.WriteFile(o.report+".md", []byte(tables), 0o644),
		os.WriteFile(o.report+".svg", []byte(chart(v, scenarios)), 0o644))
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(cells ...string) string {
	return row(cells...) + "|" + strings.Repeat(" --- |", len(cells)) + "\n"
}

func figuresTable(v medians, scenarios []scenario) string {
	var b strings.Builder
	b.WriteString(header("scenario", "system", "runs", string(seconds), string(copies), string(cpuSeconds), "other medians"))
	for _, s := range scenarios {
		v := v.in(s.name)
		for _, r := range v.ran() {
			cells, rest := []string{s.name, string(r.System), strconv.Itoa(len(r.Samples))}, r.median()
			if r.Failed {
				cells[2] = "FAILED"
			}
			for _, m := range []metric{seconds, copies, cpuSeconds} {
				cells = append(cells, number(v.of(r.System, m)))
				delete(rest, m)
			}
			b.WriteString(row(append(cells, rest.String())...))
		}
	}
	return b.String()
}

// growthTable sets the figures of an operations scenario beside those at ten times its size.
func growthTable(usual, large medians) string {
	var b strings.Builder
	for _, r := range large.ran() {
		b.WriteString(header("ms, unless it says otherwise", usual.scenario, large.scenario))
		for _, m := range slices.Sorted(maps.Keys(r.median())) {
			b.WriteString(row(string(m), number(usual.of(spate, m)), number(large.of(spate, m))))
		}
		b.WriteString("\n")
	}
	return b.String()
}

func targetsTable(v medians, scenarios []scenario) string {
	var b strings.Builder
	b.WriteString(header("scenario", "Spate's figure", "measured", "target", "holds"))
	for _, s := range scenarios {
		v := v.in(s.name)
		if len(v.ran()) == 0 {
			continue
		}
		for _, t := range s.targets {
			figure, bound, verdict := t.figure(v), "at most", "NO"
			if t.floor {
				bound = "at least"
			}
			if math.IsNaN(figure) {
				verdict = "not measured"
			} else if t.holds(figure) {
				verdict = "yes"
			}
			b.WriteString(row(s.name, t.what, number(figure), fmt.Sprint(bound, " ", t.limit), verdict))
		}
	}
	return b.String()
}
