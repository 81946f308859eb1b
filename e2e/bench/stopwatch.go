//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// A stopwatch times a run of operations, in milliseconds. After a failure it
// does nothing more.
type stopwatch struct {
	*cluster
	ctx     context.Context
	http    *http.Client
	figures sample
	err     error
}

func timing(operations func(*stopwatch)) func(context.Context, *cluster) (sample, error) {
	return func(ctx context.Context, c *cluster) (sample, error) {
		w := &stopwatch{cluster: c, ctx: ctx, http: c.newClient(dialLoopback), figures: sample{}}
		w.do(func() error { return c.quiesce(ctx) })
		operations(w)
		return w.figures, w.err
	}
}

// do runs a step that is not timed.
func (w *stopwatch) do(step func() error) {
	if w.err != nil {
		return
	}
	if err := step(); err != nil {
		w.err = err
	}
}

func (w *stopwatch) once(figure metric, step func() error) { w.time(figure, 1, step) }

// repeated takes the median of several runs of a step that changes nothing.
func (w *stopwatch) repeated(figure metric, step func() error) { w.time(figure, 5, step) }

func (w *stopwatch) time(figure metric, runs int, step func() error) {
	var took []float64
	for range runs {
		began := time.Now()
		w.do(step)
		took = append(took, time.Since(began).Seconds()*1000)
	}
	if w.err == nil {
		w.figures[figure] = median(took)
		w.notef("%s: %s ms", figure, number(w.figures[figure]))
	}
}

// change times a command once, under the name of its first words.
func (w *stopwatch) change(words string, args ...string) {
	w.once(metric("spate "+words), w.command(append(strings.Fields(words), args...)...))
}

// query is change for a command that can be repeated.
func (w *stopwatch) query(words string, args ...string) {
	w.repeated(metric("spate "+words), w.command(append(strings.Fields(words), args...)...))
}

func (w *stopwatch) command(args ...string) func() error {
	return func() error {
		_, err := w.CLI.Run(w.ctx, args...)
		return err
	}
}

func (w *stopwatch) console(call, request string) func() error {
	return w.request("POST", "http://"+w.Coordinators()[0].AdminAddress()+"/api/"+call, request, http.StatusOK)
}

func (w *stopwatch) request(method, url, body string, want int) func() error {
	return func() error {
		request, err := http.NewRequestWithContext(w.ctx, method, url, strings.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+w.CLI.Token)
		response, err := w.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode != want {
			return fmt.Errorf("%s %s: %s: %.200s", method, url, response.Status, answer)
		}
		return err
	}
}
