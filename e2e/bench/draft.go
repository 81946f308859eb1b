//go:build linux

package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
)

const (
	editCount = 20
	editSize  = 128 * kib
)

// A draft is a file under edit. It is a list of spans of every byte it has ever
// held, which tells exactly what two of its versions share.
type draft struct {
	history []byte
	spans   []span
	content *rand.ChaCha8
	places  *rand.Rand
}

type span struct{ from, to int }

func newDraft(size int) *draft {
	d := &draft{content: noise("draft"), places: rand.New(noise("places"))}
	d.splice(0, 0, size)
	return d
}

// revise makes inserts, cuts and overwrites in turn, at random places.
func (d *draft) revise(size int) {
	for i := range editCount {
		at := d.places.IntN(distinct(d.spans) - size + 1)
		edit := [...]struct{ cut, insert int }{{0, size}, {size, 0}, {size, size}}[i%3]
		d.splice(at, edit.cut, edit.insert)
	}
}

func (d *draft) splice(at, cut, insert int) {
	fresh := span{len(d.history), len(d.history) + insert}
	d.history = append(d.history, make([]byte, insert)...)
	_, _ = d.content.Read(d.history[fresh.from:]) // It never fails.
	d.spans = slices.Concat(d.slice(0, at), []span{fresh}, d.slice(at+cut, len(d.history)))
}

// slice returns the spans between two offsets of the file.
func (d *draft) slice(from, to int) (part []span) {
	offset := 0
	for _, s := range d.spans {
		if kept := (span{s.from + max(0, from-offset), min(s.to, s.from+to-offset)}); kept.from < kept.to {
			part = append(part, kept)
		}
		offset += s.to - s.from
	}
	return part
}

func (d *draft) save(path string) (*payload, error) {
	var parts []io.Reader
	for _, s := range d.spans {
		parts = append(parts, bytes.NewReader(d.history[s.from:s.to]))
	}
	p := &payload{path: path}
	return p, p.add(".", io.MultiReader(parts...))
}

// distinct counts the bytes that any of the spans covers.
func distinct(spans []span) (total int) {
	end := 0
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return a.from - b.from }) {
		total += max(0, s.to-max(s.from, end))
		end = max(end, s.to)
	}
	return total
}

func editedFile(o *options, path string) (*payload, error) {
	d := newDraft(o.scale.of(largeSize))
	previous, err := d.save(beside(path, "old"))
	if err != nil {
		return nil, err
	}
	d.revise(o.scale.of(editSize))
	p, err := d.save(path)
	p.previous = previous
	return p, err
}
