package iplib

import (
	"container/heap"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// span is an inclusive range of addresses, as a file gives it.
type span struct {
	first, last uint128
	place       uint32
	order       uint32 // of arrival
}

// collector gathers ranges that may overlap, and makes a Source of them.
type collector struct {
	spans   [families][]span
	places  []Place
	numbers map[Place]uint32 // from 1
	entries uint32
}

// add records a range. One with an unknown place says nothing, and hides nothing.
func (c *collector) add(first, last netip.Addr, p Place) error {
	if first.Unmap().Is4() && last.Unmap().Is4() {
		first, last = first.Unmap(), last.Unmap()
	}
	f, from := number(first)
	lastFamily, to := number(last)
	switch c.entries++; {
	case f != lastFamily:
		return fmt.Errorf("the range from %s to %s mixes IPv4 and IPv6", first, last)
	case to.less(from):
		return fmt.Errorf("the range from %s to %s ends before it starts", first, last)
	case c.entries > maxEntries:
		return fmt.Errorf("one import may have %d entries: split it", maxEntries)
	case p == Place{}:
		return nil
	}
	place, ok := c.numbers[p]
	if !ok {
		if len(c.places) == maxPlaces {
			return errTooLarge
		}
		c.places = append(c.places, p)
		place = uint32(len(c.places))
		c.numbers[p] = place
	}
	c.spans[f] = append(c.spans[f], span{from, to, place, c.entries})
	return nil
}

func (c *collector) source() (*Source, error) {
	if len(c.places) == 0 {
		return nil, errors.New("the file has no range with a carrier or a region")
	}
	return load(pack(c.places, [families]steps{flatten(c.spans[ipv4], ipv4), flatten(c.spans[ipv6], ipv6)}))
}

// flatten gives each address to the narrowest span that holds it.
func flatten(spans []span, f family) steps {
	slices.SortFunc(spans, func(a, b span) int { return a.first.compare(b.first) })
	var (
		w    stepWriter
		open narrowestFirst // spans that have ended are dropped once they reach the top
		at   uint128
	)
	for {
		for len(open) > 0 && open[0].last.less(at) {
			heap.Pop(&open)
		}
		for ; len(spans) > 0 && spans[0].first == at; spans = spans[1:] {
			heap.Push(&open, &spans[0])
		}
		place, last := uint32(0), f.last()
		if len(open) > 0 {
			place, last = open[0].place, open[0].last
		}
		w.add(at, place)
		switch {
		case len(spans) > 0 && !last.less(spans[0].first):
			at = spans[0].first
		case last == f.last():
			return w.steps
		default:
			at = last.add(one)
		}
	}
}

// narrowestFirst is a heap of spans. Of two equally wide, the later comes first.
type narrowestFirst []*span

func (h narrowestFirst) Len() int      { return len(h) }
func (h narrowestFirst) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *narrowestFirst) Push(s any)   { *h = append(*h, s.(*span)) }

func (h narrowestFirst) Less(i, j int) bool {
	a, b := h[i].last.sub(h[i].first), h[j].last.sub(h[j].first)
	return a.less(b) || a == b && h[i].order > h[j].order
}

func (h *narrowestFirst) Pop() any {
	s := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return s
}
