package planner

import (
	"cmp"
	"container/heap"
)

// backlog is what one receiver, a node or a whole IDC, lacks. Groups that it
// holds in full take no room.
//
// A chunk is marked when it may have become possible to fetch. Plan takes marks
// off in order of urgency, and either orders the chunk, drops a stale mark, or
// parks the chunk with the reason why it must wait.
type backlog struct {
	needs   map[*group]*need
	queue   needQueue // the wanted needs that have marks
	parked  map[*piece]Wait
	resting []*piece // those parked for SourceResting
}

// need is what a receiver lacks of one group.
type need struct {
	group   *group
	bytes   int64
	chunks  int
	lacking int    // no earlier position is lacking
	marks   bitset // positions in the group
	marked  int    // how many
	first   int    // no earlier position is marked
	slot    int    // in the queue, or -1
}

// before orders needs by urgency: by class, and then fewest bytes left first.
func (a *need) before(b *need) bool {
	return cmp.Or(cmp.Compare(a.group.class, b.group.class),
		cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.group.id, b.group.id)) < 0
}

func (d *need) mark(at int) {
	if d.marks.add(at) {
		d.marked++
		d.first = min(d.first, at)
	}
}

func (d *need) unmark(at int) {
	if d.marks.remove(at) {
		d.marked--
	}
}

// lack records that the receiver lacks the chunk at a place.
func (b *backlog) lack(pl place, d *need) *need {
	if d == nil {
		d = &need{group: pl.group, lacking: pl.at, first: pl.at, slot: -1}
		b.needs[pl.group] = d
	}
	d.bytes += pl.group.pieces[pl.at].size()
	d.chunks++
	d.lacking = min(d.lacking, pl.at)
	return d
}

// extend takes in the chunks of g from position from on, marks those in reach,
// and reports whether the receiver lacks anything of g.
func (b *backlog) extend(g *group, from int, held, inReach func(*piece) bool) bool {
	d := b.needs[g]
	for at := from; at < len(g.pieces); at++ {
		if c := g.pieces[at]; !held(c) {
			if d = b.lack(place{g, at}, d); inReach(c) {
				d.mark(at)
			}
		}
	}
	if d != nil {
		b.requeue(d)
	}
	return d != nil
}

// lose records that the receiver no longer holds c. A backlog that has not
// been set up ignores it.
func (b *backlog) lose(c *piece) {
	if b.needs == nil {
		return
	}
	for _, pl := range c.places {
		b.requeue(b.lack(pl, b.needs[pl.group]))
	}
}

// gain records that the receiver holds c, which it lacked.
func (b *backlog) gain(c *piece) {
	delete(b.parked, c)
	for _, pl := range c.places {
		d := b.needs[pl.group]
		if d == nil {
			continue
		}
		d.bytes -= c.size()
		d.unmark(pl.at)
		b.requeue(d)
		if d.chunks--; d.chunks == 0 {
			b.drop(pl.group)
		}
	}
}

// offer marks c, which the receiver lacks.
func (b *backlog) offer(c *piece) {
	delete(b.parked, c)
	for _, pl := range c.places {
		if d := b.needs[pl.group]; d != nil {
			d.mark(pl.at)
			b.requeue(d)
		}
	}
}

func (b *backlog) pending() bool { return len(b.queue) > 0 }

// peek returns the most urgent marked chunk of a pending backlog.
func (b *backlog) peek() (*need, *piece) {
	d := b.queue[0]
	d.first = d.marks.next(d.first)
	return d, d.group.pieces[d.first]
}

// pop takes the marks off c.
func (b *backlog) pop(c *piece) {
	for _, pl := range c.places {
		if d := b.needs[pl.group]; d != nil {
			d.unmark(pl.at)
			b.requeue(d)
		}
	}
}

// park sets c aside until it is offered again or unparked.
func (b *backlog) park(c *piece, why Wait) {
	b.pop(c)
	if b.parked == nil {
		b.parked = map[*piece]Wait{}
	}
	b.parked[c] = why
	if why == SourceResting {
		b.resting = append(b.resting, c)
	}
}

func (b *backlog) unparkResting() {
	for _, c := range b.resting {
		if b.parked[c] == SourceResting {
			b.offer(c)
		}
	}
	b.resting = nil
}

func (b *backlog) unparkAll() {
	for c := range b.parked { // marks are a set, so the order leaves no trace
		b.offer(c)
	}
	b.parked, b.resting = nil, nil
}

// overtakes reports whether d is more urgent than the group that t serves.
func (b *backlog) overtakes(d *need, t *transfer) bool {
	if t.group == d.group || t.group == nil {
		return false
	}
	other := b.needs[t.group]
	return other != nil && d.before(other)
}

// reclass follows a change of g's class, and reports whether g is lacking.
func (b *backlog) reclass(g *group) bool {
	d := b.needs[g]
	if d != nil {
		b.requeue(d)
	}
	return d != nil
}

func (b *backlog) drop(g *group) {
	if d := b.needs[g]; d != nil {
		d.marked = 0
		b.requeue(d)
		delete(b.needs, g)
	}
}

// requeue puts d where it belongs after any change to it.
func (b *backlog) requeue(d *need) {
	switch wanted := d.marked > 0 && d.group.class != Idle; {
	case wanted && d.slot < 0:
		heap.Push(&b.queue, d)
	case wanted:
		heap.Fix(&b.queue, d.slot)
	case d.slot >= 0:
		heap.Remove(&b.queue, d.slot)
	}
}

// needQueue is a heap with the most urgent need on top.
type needQueue []*need

func (q needQueue) Len() int           { return len(q) }
func (q needQueue) Less(i, j int) bool { return q[i].before(q[j]) }

func (q needQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].slot, q[j].slot = i, j
}

func (q *needQueue) Push(x any) {
	d := x.(*need)
	d.slot = len(*q)
	*q = append(*q, d)
}

func (q *needQueue) Pop() any {
	last := len(*q) - 1
	d := (*q)[last]
	(*q)[last], d.slot = nil, -1
	*q = (*q)[:last]
	return d
}
