//go:build linux

package fault

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"spate/e2e/harness"
	"spate/internal/chunk"
)

// staleAfter is when a client that has found no leader takes a follower's word.
// A read that took so long says nothing about the order of changes.
const staleAfter = 5 * time.Second

// releases maps each release to the paths of its files.
var releases = map[string][]string{
	"files/a": {"files/a"},
	"files/b": {"files/b"},
	"files/c": {"files/c"},
	"trees/a": {"trees/a/one", "trees/a/two", "trees/a/sub/three"},
	"trees/b": {"trees/b/one", "trees/b/two"},
}

var releaseNames = slices.Sorted(maps.Keys(releases))

func pick[T any](r *rand.Rand, list []T) T { return list[r.IntN(len(list))] }

// newPayload makes files that begin as others of their path do, so that puts
// reuse chunks which collection is after. Some shrink, and a few span chunks.
func newPayload(r *rand.Rand, release string) payload {
	p := payload{id: r.Uint64(), release: release, files: map[string][]byte{}}
	for i, path := range releases[release] {
		size := 16*kib + r.IntN(192*kib)
		if path == release && r.IntN(50) == 0 { // a tree may not lose half its bytes
			size += chunk.MaxSize
		}
		fresh := noise(r.Uint64(), size)
		if r.IntN(3) == 0 {
			fresh = hex.AppendEncode(nil, fresh[:size/2])
		}
		p.files[path] = append(noise(uint64(4*i+r.IntN(4)), 256*kib), fresh...)
	}
	return p
}

// publishOne makes one change to the catalog, in one of the ways that users do.
func (s *suite) publishOne(r *rand.Rand) {
	p := newPayload(r, pick(r, releaseNames))
	switch r.IntN(10) {
	case 0:
		if number := s.put(p, stage, "--stage"); number != 0 {
			s.promote(p.release, number)
		}
	case 1, 2, 3:
		s.put(p, publish, "--now")
	default:
		s.put(p, publish)
	}
}

// put returns the version made, or 0. A single file goes through stdin.
func (s *suite) put(p payload, v verb, flags ...string) uint64 {
	s.ledger.offer(p)
	cli, source := s.CLI, "-"
	if data, single := p.files[p.release]; single {
		cli.Stdin = bytes.NewReader(data)
	} else {
		dir := filepath.Join(s.Dir, fmt.Sprint("put-", p.id))
		defer os.RemoveAll(dir)
		source = filepath.Join(dir, p.release)
		for path, data := range p.files {
			path = filepath.Join(dir, path)
			s.fail(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
		}
	}

	var made receipt
	began := time.Now()
	s.putting.Add(1)
	err := s.command(cli, &made, slices.Concat([]string{"put", source, p.release}, flags)...)
	s.putting.Add(-1)
	s.history.add(call{release: p.release, verb: v, version: made.Version, failed: err != nil}, began)
	if err != nil {
		return 0
	}
	s.figures.add(putsAcknowledged, 1)
	s.fail(s.ledger.pair(p.id, versionKey{p.release, made.Version}))
	return made.Version
}

func (s *suite) promote(release string, number uint64) {
	began := time.Now()
	err := s.command(s.CLI, new(receipt), "promote", release, fmt.Sprint(number), "--now")
	s.history.add(call{release: release, verb: promote, version: number, failed: err != nil}, began)
}

func (s *suite) readOne(r *rand.Rand) { s.read(pick(r, releaseNames)) }

func (s *suite) read(release string) {
	var list []version
	began := time.Now()
	if s.command(s.CLI, &list, "versions", release) != nil || time.Since(began) >= staleAfter {
		s.figures.add("reads left out as failed or maybe stale", 1)
		return
	}
	found := call{release: release, verb: read}
	for _, v := range list {
		if v.State == "live" {
			found.version = v.Version
		}
	}
	s.history.add(found, began)
}

// command runs a client command. It may fail only by saying that the cluster
// is out of reach or out of room, which a fault can make true.
func (s *suite) command(cli harness.CLI, out any, args ...string) error {
	const exitUnavailable = 5
	ctx, cancel := context.WithTimeout(s.ctx, 2*harness.Patience)
	defer cancel()
	result, err := cli.Run(ctx, append(args, "--json")...)
	switch {
	case err == nil:
		err = json.Unmarshal([]byte(result.Stdout), out)
	case ctx.Err() != nil:
		err = fmt.Errorf("a command was stuck: %w", err)
	case result.Code == exitUnavailable || strings.Contains(result.Stderr, "no room"):
		s.figures.add("commands that failed and said why: "+args[0], 1)
		s.note("%v", err)
		return err
	}
	s.fail(err)
	return err
}
