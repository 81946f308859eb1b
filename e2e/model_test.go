//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"spate/e2e/harness"
)

const (
	modelSteps = 80
	modelKeeps = 2
)

var modelSeed = flag.Uint64("seed", 1, "the seed of the model test")

// modelRelease is what the rules for releases promise of one name.
type modelRelease struct {
	name     string
	isTree   bool
	contents map[uint64]tree // of every version ever made; a file's path is ""
	live     uint64
	staged   []uint64
	retired  []uint64 // kept, in the order in which they stopped being live
	removed  []uint64
	surplus  []uint64 // kept only until the next collection
}

func (r *modelRelease) goLive(version uint64) {
	r.forget(version)
	if r.live != 0 {
		r.retired = append(r.retired, r.live)
	}
	r.live = version
	if len(r.retired) > modelKeeps {
		r.surplus, r.retired = append(r.surplus, r.retired[0]), r.retired[1:]
	}
}

func (r *modelRelease) forget(version uint64) {
	same := func(v uint64) bool { return v == version }
	r.staged, r.retired = slices.DeleteFunc(r.staged, same), slices.DeleteFunc(r.retired, same)
}

// modelRun applies the same random changes to a cluster and to the model.
type modelRun struct {
	site
	rng *rand.Rand
}

func TestRandomChangesMatchAModel(t *testing.T) {
	m := modelRun{own(t, harness.Grid(1, 1, 2)), rand.New(rand.NewPCG(*modelSeed, 0))}
	m.run("config", "set", "retain.hold", "0s")
	m.run("config", "set", "retain.versions", strconv.Itoa(modelKeeps))
	releases := []*modelRelease{
		{name: "m/a", contents: map[uint64]tree{}},
		{name: "m/b", contents: map[uint64]tree{}},
		{name: "m/tree", contents: map[uint64]tree{}, isTree: true},
	}

	for step := range modelSteps {
		r := pick(m.rng, releases)
		t.Logf("step %d on %s: live %d, staged %v, retired %v", step, r.name, r.live, r.staged, r.retired)
		m.change(r)
		m.verify(r)
		if step%20 == 19 {
			for _, r := range releases {
				m.awaitCollection(r)
			}
			for _, r := range releases {
				m.verify(r)
			}
		}
	}

	for _, r := range releases {
		if r.live != 0 || len(r.staged) > 0 {
			m.remove(r)
		}
	}
	m.awaitStored(0, 0, m.Daemons()...)
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (m modelRun) change(r *modelRelease) {
	spare := slices.Concat(r.staged, r.retired)
	switch roll := m.rng.IntN(20); {
	case roll < 3 && len(r.staged) > 0:
		version := pick(m.rng, r.staged)
		m.run("promote", r.name, number(version))
		r.goLive(version)
	case roll < 5 && len(r.retired) > 0:
		version := pick(m.rng, r.retired)
		m.run("rollback", r.name, number(version))
		r.goLive(version)
	case roll < 7 && len(spare) > 0:
		version := pick(m.rng, spare)
		m.run("rm", r.name, "--version", number(version))
		r.forget(version)
		r.removed = append(r.removed, version)
	case roll == 7 && r.live != 0:
		m.remove(r)
	case roll < 12 && r.isTree && r.live != 0:
		path := pick(m.rng, slices.Sorted(maps.Keys(r.contents[r.live])))
		data := m.edit(r.contents[r.live][path])
		r.goLive(m.record(r, m.putFile(data, r.name+"/"+path), r.contents[r.live].with(path, data)))
	case roll < 16:
		r.goLive(m.publish(r))
	default:
		r.staged = append(r.staged, m.publish(r, "--stage"))
	}
}

func (m modelRun) remove(r *modelRelease) {
	m.run("rm", r.name, fmt.Sprintf("--purge=%t", m.rng.IntN(2) == 0))
	r.removed = slices.Collect(maps.Keys(r.contents))
	r.live, r.staged, r.retired = 0, nil, nil
}

// publish puts an edited copy of any earlier version, even a collected one.
func (m modelRun) publish(r *modelRelease, flags ...string) uint64 {
	files := tree{"": random("common", mib)}
	if r.isTree {
		files = tree{"a": files[""], "b/c": random("c", 300*kib), "b/d": random("d", 10)}
	}
	if len(r.contents) > 0 {
		files = r.contents[1+m.rng.Uint64N(uint64(len(r.contents)))]
	}
	path := pick(m.rng, slices.Sorted(maps.Keys(files)))
	files = files.with(path, m.edit(files[path]))
	if !r.isTree {
		return m.record(r, m.putFile(files[""], r.name, flags...), files)
	}
	if m.rng.IntN(2) == 0 {
		files["b/c"], files["b/d"] = files["b/d"], files["b/c"]
	}
	return m.record(r, m.put(m.dir(files), r.name, flags...), files)
}

func (m modelRun) record(r *modelRelease, put receipt, files tree) uint64 {
	if want := uint64(len(r.contents) + 1); put.Version != want {
		m.t.Fatalf("the new version is %d, want %d", put.Version, want)
	}
	r.contents[put.Version] = files
	return put.Version
}

// edit replaces a random run of data with fresh bytes of another length.
func (m modelRun) edit(data []byte) []byte {
	from := m.rng.IntN(len(data) + 1)
	to := min(from+m.rng.IntN(64*kib), len(data))
	return slices.Concat(data[:from], random(fmt.Sprint(m.rng.Uint64()), m.rng.IntN(64*kib)), data[to:])
}

// verify reads back every byte that the model says is kept.
func (m modelRun) verify(r *modelRelease) {
	for file, data := range r.contents[r.live] {
		m.serves(path.Join(r.name, file), data)
	}
	for _, version := range r.retired {
		for file, data := range r.contents[version] {
			m.serves(versioned(version, path.Join(r.name, file)), data)
		}
	}
	for _, version := range r.staged {
		out := filepath.Join(m.t.TempDir(), "out")
		m.run("get", r.name, out, "--version", number(version))
		for file, data := range r.contents[version] {
			m.check(fileHolds(filepath.Join(out, file), data))
		}
	}
	for _, version := range slices.Concat(r.staged, r.removed) {
		m.hides(r.probe(version))
	}
	if r.live == 0 {
		m.hides("-/manifest/" + r.name)
	}
}

// probe is a URL path that exists in the version.
func (r *modelRelease) probe(version uint64) string {
	return versioned(version, path.Join(r.name, slices.Min(slices.Collect(maps.Keys(r.contents[version])))))
}

// awaitCollection waits for the surplus versions to go. Removing a newer one
// can have moved some of them back among the last few.
func (m modelRun) awaitCollection(r *modelRelease) {
	gone := r.surplus[:max(len(r.surplus)-(modelKeeps-len(r.retired)), 0)]
	for _, version := range gone {
		m.eventually(func() error { return m.hidden(r.probe(version)) })
	}
}
