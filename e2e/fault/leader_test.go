//go:build linux

package fault

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/chunk"
	"spate/internal/wire"
)

const interrupted = "games/client.zip"

// interruption is a put whose leader is about to be killed.
type interruption struct {
	*world
	leader *harness.Daemon
	data   []byte
	chunks []chunkName
	job    *harness.Job
}

// moments each start a put and hold it at some step. They return what lets it
// go on.
var moments = map[string]func(*interruption) (resume func()){
	"stdin before its first byte": func(i *interruption) func() {
		rest := i.pipe(0)
		i.logged("put began")
		return rest
	},
	"stdin between chunks": func(i *interruption) func() {
		rest := i.pipe(len(i.data) * 3 / 4)
		i.eventually(func() error { return i.hasChunks(i.Nodes()...) })
		return rest
	},
	"a file as its first chunk lands": func(i *interruption) func() {
		lift := i.throttle()
		i.begin(i.CLI, i.source(i.data))
		i.eventually(func() error { return i.hasChunks(i.leader) })
		return lift
	},
	"a file while it spreads": func(i *interruption) func() {
		lift := i.throttle()
		i.begin(i.CLI, i.source(i.data))
		i.logged("holding all of a put")
		i.eventually(func() error { return i.hasChunks(i.IDC("idc2")...) })
		return lift
	},
	"stdin after its commit": func(i *interruption) func() {
		end := i.pipe(len(i.data), "--now")
		slow := i.Nodes()[0] // The answer waits for it to confirm.
		slow.Freeze()
		end()
		i.logged("kind=PUBLISH")
		return slow.Thaw
	},
}

func TestPutCarriesOnWhenTheLeaderIsKilled(t *testing.T) {
	t.Parallel()
	for moment, reach := range moments {
		t.Run(moment, func(t *testing.T) {
			w := newWorld(t, layout{coordinators: 3, idcs: 2, nodesEach: 2})
			w.put("other", []byte("other"))
			i := &interruption{world: w, leader: w.leader(), data: noise(1, 4*chunk.MaxSize)}
			i.chunks = namesOf(i.data)
			survivors := without(w.Coordinators(), i.leader)
			defer w.keepRedirecting("other", survivors)()

			resume := reach(i)
			if !i.job.Running() {
				result, err := i.job.Result()
				t.Fatalf("the put ended before the leader did: %v %s", err, result.Stdout)
			}
			lacked := i.lacking()
			i.leader.Kill()
			killed := time.Now()
			resume()
			_, err := i.job.Result()
			w.check(err)
			t.Logf("after the kill, the put was moving again in %v and done in %v", i.movedAfter(killed), time.Since(killed).Round(time.Millisecond))

			w.settle()
			if list, err := w.versions(w.ctx, interrupted); err != nil || !slices.Equal(list, []version{{1, "live"}}) {
				t.Errorf("the put made the versions %v: %v", list, err)
			}
			w.serves(interrupted, i.data, w.Nodes()...)
			i.enteredOnce(lacked)
		})
	}
}

func (i *interruption) begin(cli harness.CLI, source string, flags ...string) {
	var err error
	i.job, err = cli.Start(i.ctx, append([]string{"put", source, interrupted}, flags...)...)
	i.check(err)
}

// pipe starts a put of stdin and feeds it the first n bytes.
func (i *interruption) pipe(n int, flags ...string) (rest func()) {
	r, w, err := os.Pipe()
	i.check(err)
	defer r.Close()
	cli := i.CLI
	cli.Stdin = r
	i.begin(cli, "-", flags...)
	_, err = w.Write(i.data[:n])
	i.check(err)
	return func() {
		_, _ = w.Write(i.data[n:]) // If the put has failed, its result says why.
		i.check(w.Close())
	}
}

// throttle keeps a put from reaching idc1 in time to finish.
func (i *interruption) throttle() (lift func()) {
	i.spate("config", "set", "idc.idc1.rate", "8Mbit")
	return func() {
		i.eventually(func() error {
			_, err := i.CLI.Run(i.ctx, "config", "set", "idc.idc1.rate", "0")
			return err
		})
	}
}

// logged waits until the leader has logged text about the put.
func (i *interruption) logged(text string) {
	line := regexp.MustCompile(text + ".*" + interrupted)
	i.eventually(func() error {
		if !line.MatchString(i.leader.Log()) {
			return fmt.Errorf("the leader has not logged %q", text)
		}
		return nil
	})
}

// hasChunks fails unless each daemon has a chunk beside the other release's.
func (i *interruption) hasChunks(daemons ...*harness.Daemon) error {
	for _, d := range daemons {
		if len(chunksOf(d)) < 2 {
			return fmt.Errorf("%s has no chunk of the put", d.Name)
		}
	}
	return nil
}

var leadingLine = regexp.MustCompile(`time=(\S+) level=INFO msg=leading`)

// movedAfter is how long after the kill the new leader first stored a chunk
// while leading or, if it needed none, the put ended.
func (i *interruption) movedAfter(killed time.Time) time.Duration {
	moved, leader := time.Since(killed), i.world.leader()
	lines := leadingLine.FindAllStringSubmatch(leader.Log(), -1)
	elected, err := time.Parse(time.RFC3339, lines[len(lines)-1][1])
	i.check(err)
	for _, c := range chunksOf(leader) {
		if info, err := os.Stat(c.on(leader)); err == nil && info.ModTime().After(elected) {
			moved = min(moved, info.ModTime().Sub(killed))
		}
	}
	return moved.Round(time.Millisecond)
}

// lacking is, for each IDC, the bytes of the chunks that none of its nodes has.
func (i *interruption) lacking() map[string]int64 {
	lacking := map[string]int64{}
	for _, idc := range []string{"idc1", "idc2"} {
		for _, c := range i.chunks {
			if !slices.ContainsFunc(i.IDC(idc), func(d *harness.Daemon) bool { return slices.Contains(chunksOf(d), c) }) {
				lacking[idc] += chunk.MaxSize
			}
		}
	}
	return lacking
}

// enteredOnce lets only the chunks that an IDC lacked at the kill come again,
// since they may have been partly sent, and they must be counted as repeats.
func (i *interruption) enteredOnce(lacked map[string]int64) {
	for _, idc := range i.status().IDCs {
		i.t.Logf("%s took in %.3f copies", idc.IDC, float64(idc.Entered)/float64(len(i.data)))
		if idc.Entered-idc.Repeated > int64(len(i.data)+kib) || idc.Repeated > lacked[idc.IDC] {
			i.t.Errorf("for %d bytes, of which %s lacked %d, %d entered, %d of them as repeats", len(i.data), idc.IDC, lacked[idc.IDC], idc.Entered, idc.Repeated)
		}
	}
}

// keepRedirecting asks each coordinator for path until stop is called, and
// fails the test unless every answer is a redirect.
func (w *world) keepRedirecting(path string, coordinators []*harness.Daemon) (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var askers sync.WaitGroup
	for _, d := range coordinators {
		askers.Go(func() {
			for wire.Sleep(ctx, 20*time.Millisecond) == nil {
				if a, err := w.get(w.ctx, d.URL(path)); err != nil || a.status != http.StatusFound {
					w.t.Errorf("%s failed to redirect: %d, %v", d.Name, a.status, err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		askers.Wait()
	}
}
