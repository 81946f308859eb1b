//go:build linux

package fault

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"spate/e2e/harness"
)

type verb string

const (
	publish verb = "publish"
	stage   verb = "stage"
	promote verb = "promote"
	read    verb = "read"
)

// call is one command on a release, with its result.
type call struct {
	release string
	verb    verb
	version uint64 // the one made, promoted, or found live
	failed  bool   // it may take effect at any later time, or never
}

// releaseState is all that the model knows of a release.
type releaseState struct{ last, live uint64 }

// catalogModel is a catalog on one machine that never fails.
var catalogModel = porcupine.Model{
	Init: func() any { return releaseState{} },
	Step: func(state, input, _ any) (bool, any) {
		s, c := state.(releaseState), input.(call)
		switch c.verb {
		case publish:
			return c.failed || c.version == s.last+1, releaseState{s.last + 1, s.last + 1}
		case stage:
			return c.failed || c.version == s.last+1, releaseState{s.last + 1, s.live}
		case promote:
			return c.version <= s.last, releaseState{s.last, c.version}
		}
		return c.version == s.live, s
	},
}

// history is the calls that were made, by release.
type history struct {
	mu    sync.Mutex
	began time.Time
	calls map[string][]porcupine.Operation
}

func newHistory() *history {
	return &history{began: time.Now(), calls: map[string][]porcupine.Operation{}}
}

// add records a call that has just returned.
func (h *history) add(c call, began time.Time) {
	op := porcupine.Operation{Input: c, Call: int64(began.Sub(h.began)), Return: int64(time.Since(h.began))}
	if c.failed {
		op.Return = math.MaxInt64 // after everything else is as good as never
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls[c.release] = append(h.calls[c.release], op)
}

// check fails unless the calls could have happened one at a time, each at some
// moment between its start and its return.
func (h *history) check() (calls int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for release, ops := range h.calls {
		calls += len(ops)
		if result := porcupine.CheckOperationsTimeout(catalogModel, ops, harness.Patience); result != porcupine.Ok {
			var b strings.Builder
			for _, op := range ops {
				fmt.Fprintf(&b, "\n%v to %v: %+v", time.Duration(op.Call), time.Duration(op.Return), op.Input)
			}
			err = errors.Join(err, fmt.Errorf("the history of %s is not shown linearizable (%s):%s", release, result, &b))
		}
	}
	return calls, err
}

func TestHistoryCheckTellsRightFromWrong(t *testing.T) {
	first := call{verb: publish, version: 1}
	for name, c := range map[string]struct {
		calls []call
		right bool
	}{
		"a failed put lands late": {[]call{first, {verb: publish, failed: true}, {verb: read, version: 1}, {verb: read, version: 2}}, true},
		"a failed put is lost":    {[]call{first, {verb: publish, failed: true}, {verb: publish, version: 2}}, true},
		"a stale read":            {[]call{first, {verb: publish, version: 2}, {verb: read, version: 1}}, false},
		"a put commits twice":     {[]call{first, {verb: publish, version: 3}}, false},
		"a number is reused":      {[]call{first, first}, false},
		"a staged version shows":  {[]call{first, {verb: stage, version: 2}, {verb: read, version: 2}}, false},
	} {
		h := newHistory()
		for _, made := range c.calls {
			h.add(made, time.Now())
		}
		if _, err := h.check(); (err == nil) != c.right {
			t.Errorf("%s: the check returned %v", name, err)
		}
	}
}
