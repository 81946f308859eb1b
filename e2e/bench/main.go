//go:build linux

// Bench measures Spate beside other ways to do the same job, and prints the
// medians and whether each target holds.
//
//	go run ./e2e/bench [flags] [scenario or group...]
//
// Scenarios in the network lab need root. The peers are Debian's ctorrent,
// python3-libtorrent, rsync, iperf3 and nginx; wrk and curl make the load.
// The exit status is 1 if a run failed, and 0 even if a target was missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"spate/e2e/harness"
)

type options struct {
	only           []system
	runs, peerRuns int
	scale          scale
	settle         time.Duration
	timeout        time.Duration
	scratch        string
	results        string
	report         string
	logs, profiles string
	oldDir, newDir string
}

func main() {
	o := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, flag.Args())
	stop()
	harness.Cleanup()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() *options {
	o := &options{}
	flag.Func("only", fmt.Sprintf("run only these `systems`, with commas between: %v, or peers", systems), o.setOnly)
	flag.IntVar(&o.runs, "runs", 3, "runs of Spate in each scenario")
	flag.IntVar(&o.peerRuns, "peer-runs", 1, "runs of each peer")
	flag.Float64Var((*float64)(&o.scale), "scale", 1, "multiplies sizes, counts and durations; the targets are meant for 1")
	flag.DurationVar(&o.settle, "settle", time.Second, "the pause between syncing the disks and starting the clock")
	flag.DurationVar(&o.timeout, "timeout", 0, "the limit on one run (default: the scenario's own)")
	flag.StringVar(&o.scratch, "scratch", os.TempDir(), "the `directory` for payloads and copies")
	flag.StringVar(&o.results, "results", filepath.Join(os.TempDir(), "spate-bench.json"),
		"the `file` of results; a run replaces those of the same scenario, system and scale")
	flag.StringVar(&o.report, "report", "", "run nothing, and write the results to `NAME`.md and NAME.svg")
	flag.StringVar(&o.logs, "logs", "", "keep the daemons' logs in this `directory`")
	flag.StringVar(&o.profiles, "profiles", "", "write each daemon's CPU profile of the timed part to this `directory`")
	flag.StringVar(&o.oldDir, "old", "", "the earlier `directory` of the releases scenario")
	flag.StringVar(&o.newDir, "new", "", "the later `directory` of the releases scenario")
	flag.Usage = usage
	flag.Parse()
	return o
}

func (o *options) setOnly(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		switch {
		case name == "peers":
			o.only = append(o.only, systems[1:]...)
		case slices.Contains(systems, system(name)):
			o.only = append(o.only, system(name))
		default:
			return fmt.Errorf("there is no system %q", name)
		}
	}
	return nil
}

func (o *options) runsOf(s system) int {
	switch {
	case len(o.only) > 0 && !slices.Contains(o.only, s):
		return 0
	case s == spate:
		return o.runs
	}
	return o.peerRuns
}

func usage() {
	w := tabwriter.NewWriter(os.Stderr, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "usage: go run ./e2e/bench [flags] [scenario or group...]")
	for _, g := range groups {
		fmt.Fprintf(w, "\n%s:\n", g.name)
		for _, s := range g.scenarios {
			fmt.Fprintf(w, "  %s\t%s\n", s.name, s.about)
		}
	}
	fmt.Fprintf(w, "\nThe default is %s, and \"all\" is every group.\n\n", groups[0].name)
	w.Flush()
	flag.PrintDefaults()
}

func run(ctx context.Context, o *options, names []string) error {
	if !(o.scale > 0) {
		return errors.New("-scale must be above 0")
	}
	if len(names) == 0 {
		if names = []string{groups[0].name}; o.report != "" {
			names = []string{"all"}
		}
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if _, err := loadResults(o.results); err != nil { // before any time is spent
		return err
	}
	var failures error
	if o.report == "" {
		failures = runScenarios(ctx, o, chosen)
	}
	return errors.Join(failures, report(o, chosen))
}
