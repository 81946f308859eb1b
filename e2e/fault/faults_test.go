//go:build linux

package fault

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"spate/e2e/harness"
	"spate/e2e/lab"
	"spate/internal/wire"
)

// server is a daemon as the suite sees it.
type server struct {
	*harness.Daemon
	// deaths is on from just before a kill until the daemon is back.
	deaths spells
	// amnesias is on from the loss of a database until /-/readyz says 200 again.
	amnesias spells
	// serving is held for reading by each download. A flip waits for them: the
	// kernel sends straight from the file, so no check can cover bytes that
	// change while they are being sent.
	serving sync.RWMutex
}

// spells counts the starts and the ends of some state.
type spells struct{ atomic.Int64 }

// watch returns a function that reports whether the state has held at any time
// since.
func (s *spells) watch() func() bool {
	before := s.Load()
	return func() bool { return before%2 == 1 || s.Load() != before }
}

// blow is one fault about to happen.
type blow struct {
	*suite
	victim *server
	rand   *rand.Rand
	lasts  time.Duration
}

// kind is a kind of fault. Its strike returns once the fault is over, and
// leaves any damage to files for the cluster to repair.
type kind struct {
	name           string
	network, disks bool // what it needs
	strike         func(blow) error
}

var kinds = []kind{
	{name: "kill -9", strike: func(b blow) error { return b.whileDead(func() error { return nil }) }},
	{name: "SIGSTOP", strike: blow.freeze},
	{name: "flipped bits", strike: blow.flipBits},
	{name: "silently flipped bits", strike: blow.rot},
	{name: "deleted chunks", strike: func(b blow) error { return b.damage(os.Remove) }},
	{name: "lost or damaged database", strike: blow.ruinDatabase},
	{name: "partition", network: true, strike: func(b blow) error { return b.cut(true, true) }},
	{name: "one-way partition", network: true, strike: func(b blow) error { in := b.rand.IntN(2) == 0; return b.cut(in, !in) }},
	{name: "full disk", disks: true, strike: blow.fillDisk},
	{name: "power cut", disks: true, strike: func(b blow) error {
		return b.whileDead(func() error { return b.disks[b.victim.Daemon].cutPower(b.ctx) })
	}},
}

func (b blow) wait() { _ = wire.Sleep(b.ctx, b.lasts) }

func (b blow) whileDead(do func() error) error {
	b.victim.deaths.Add(1)
	defer b.victim.deaths.Add(1)
	b.victim.Kill()
	if err := do(); err != nil {
		return err
	}
	b.wait()
	return b.victim.Start(b.ctx)
}

func (b blow) freeze() error {
	b.victim.Freeze()
	defer b.victim.Thaw()
	b.wait()
	return nil
}

func (b blow) flipBits() error {
	b.victim.serving.Lock()
	defer b.victim.serving.Unlock()
	return b.damage(func(path string) error { return flip(path, b.rand.Uint64(), false) })
}

func (b blow) rot() error {
	return b.whileDead(func() error {
		return b.damage(func(path string) error { return flip(path, b.rand.Uint64(), true) })
	})
}

// damage spoils the victim's newest chunks, which are the ones being read. It
// passes over any that fewer than two other coordinators have, since nothing is
// promised for the loss of a majority's copies.
func (b blow) damage(spoil func(path string) error) error {
	const chunks = 6
	spoiled := 0
	for _, c := range chunksOf(b.victim.Daemon) {
		others := slices.DeleteFunc(without(b.Coordinators(), b.victim.Daemon), func(d *harness.Daemon) bool { return !c.goodOn(d) })
		if len(others) < 2 {
			continue
		}
		if err := spoil(c.on(b.victim.Daemon)); errors.Is(err, fs.ErrNotExist) {
			continue // it has just been collected
		} else if err != nil {
			return err
		}
		if spoiled++; spoiled == chunks {
			break
		}
	}
	b.figures.add("chunk files spoiled", int64(spoiled))
	return nil
}

func (b blow) ruinDatabase() error {
	path := filepath.Join(b.victim.Dir, pick(b.rand, databases))
	b.victim.amnesias.Add(1)
	defer b.victim.amnesias.Add(1)
	err := b.whileDead(func() error {
		if b.rand.IntN(2) == 0 {
			return os.Remove(path)
		}
		return scramble(path, b.rand.IntN(4), b.rand.Uint64())
	})
	if err != nil {
		return err
	}
	return b.awaitReady(b.victim.Daemon)
}

// cut parts the victim from all other daemons, from the coordinators, or from
// one of them. Users can still reach it.
func (b blow) cut(inward, outward bool) error {
	coordinators := without(b.Coordinators(), b.victim.Daemon)
	var peers []*lab.Host
	for _, d := range pick(b.rand, [][]*harness.Daemon{b.Daemons(), coordinators, {pick(b.rand, coordinators)}}) {
		peers = append(peers, b.hosts[d])
	}
	victim := []*lab.Host{b.hosts[b.victim.Daemon]}
	both := func(change func(from, to []*lab.Host) error) (err error) {
		if inward {
			err = change(peers, victim)
		}
		if outward {
			err = errors.Join(err, change(victim, peers))
		}
		return err
	}
	if err := both(b.lab.Cut); err != nil {
		return err
	}
	b.wait()
	return both(b.lab.Mend)
}

func (b blow) fillDisk() error {
	d := b.disks[b.victim.Daemon]
	if err := d.fill(); err != nil {
		return err
	}
	b.wait()
	return d.empty()
}
