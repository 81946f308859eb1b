//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"spate/e2e/harness"
	"spate/internal/wire"
)

// A trial is the surroundings of one run.
type trial struct {
	*options
	name    string // as in large-spate-2
	dir     string // deleted afterwards
	payload *payload

	cleanups []func() error
}

// after has f called at the end of the run, in the order of defer.
func (t *trial) after(f func() error) { t.cleanups = append(t.cleanups, f) }

// quiesce keeps set-up and earlier runs from spilling into the timed part.
func (t *trial) quiesce(ctx context.Context) error {
	syscall.Sync()
	return wire.Sleep(ctx, t.settle)
}

func (t *trial) notef(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", t.name, fmt.Sprintf(format, args...))
}

// runScenarios carries on past a failure, so that one does not cost the rest.
func runScenarios(ctx context.Context, o *options, scenarios []scenario) error {
	var failed []string
	for _, s := range scenarios {
		err := s.run(ctx, o)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s FAILED: %v\n", s.name, err)
			failed = append(failed, s.name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("these scenarios failed: %v", failed)
	}
	return nil
}

func (s scenario) run(ctx context.Context, o *options) error {
	entered := slices.DeleteFunc(slices.Clone(systems), func(sys system) bool {
		return s.entrants[sys] == nil || o.runsOf(sys) < 1
	})
	if len(entered) == 0 {
		return nil
	}
	if entered[0] == spate {
		if _, err := harness.Binary(); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp(o.scratch, "spate-bench-")
	if err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, err := s.payload(o, filepath.Join(dir, "new", payloadName))
	if err != nil {
		return fmt.Errorf("make the payload: %w", err)
	}
	var errs []error
	for _, sys := range entered {
		samples, err := s.repeat(ctx, sys, trial{options: o, dir: filepath.Join(dir, "run"), payload: p})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r := result{Scenario: s.name, System: sys, Scale: o.scale, Taken: time.Now().UTC(), Samples: samples, Failed: err != nil}
		errs = append(errs, err, mergeResult(o.results, r))
	}
	return errors.Join(errs...)
}

// repeat gives no samples if a run fails: the median of the lucky runs is no result.
func (s scenario) repeat(ctx context.Context, sys system, template trial) (samples []sample, err error) {
	for n := range template.runsOf(sys) {
		t, start := template, time.Now()
		t.name = fmt.Sprintf("%s-%s-%d", s.name, sys, n+1)
		figures, err := t.run(ctx, s.entrants[sys], cmp.Or(t.timeout, s.timeout, 3*time.Minute))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
		t.notef("%v (%.0f s in all)", figures, time.Since(start).Seconds())
		samples = append(samples, figures)
	}
	return samples, nil
}

func (t *trial) run(ctx context.Context, measure measurement, timeout time.Duration) (sample, error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	figures, err := measure(ctx, t)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("not done after %v: %w", timeout, err)
	}
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return figures, errors.Join(err, os.RemoveAll(t.dir))
}
