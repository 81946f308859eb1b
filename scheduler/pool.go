package scheduler

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// tolerance is how far above the least loaded node another still counts as
	// least loaded. Without it, a burst too light to show would go to one node.
	tolerance = 0.1
	// minWeight bounds how many laps a turn can take.
	minWeight = 1.0 / 1024
)

// The bands of a pool, by load. Each includes those before it. The low ones are
// in steps of the tolerance.
const (
	lowBands   = int(mediumLoad / tolerance)
	mediumBand = lowBands
	fullBand   = mediumBand + 1
)

// member is a node as the clients of one pool reach it.
type member struct {
	*node
	base string
}

// pool is a set of nodes that take turns. Their order is random, so that
// coordinators are not in step, but the turns are dealt out exactly: independent
// draws would leave equal nodes several per cent apart.
type pool struct {
	members []member
	era     uint64
	least   float64 // the lowest utilisation in that era
	bands   [fullBand + 1]band
	inVain  search // the last that found nobody, which a crowd would repeat
}

// band is the members below some load.
type band struct {
	era     uint64
	ceiling float64
	entries []entry
	next    int       // the member whose turn it is, or the first after it
	credit  []float64 // by member; a whole one buys a download
}

type entry struct {
	member int
	weight float64 // at most 1
}

func newPool(members []member, random *rand.Rand) *pool {
	random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return &pool{members: members}
}

// band returns the band at a level, ranked in this era.
func (p *pool) band(level int, era uint64, now time.Time) *band {
	if p.era != era {
		p.era, p.least = era, math.Inf(1)
		for _, m := range p.members {
			if m.healthy(now) {
				p.least = min(p.least, m.utilisation())
			}
		}
	}
	b := &p.bands[level]
	if b.era != era {
		b.era = era
		p.rank(b, level, now)
	}
	return b
}

// rank weighs low and full nodes by capacity, and medium ones by what is spare.
func (p *pool) rank(b *band, level int, now time.Time) {
	switch level {
	case fullBand:
		b.ceiling = math.Inf(1)
	case mediumBand:
		b.ceiling = fullLoad
	default:
		b.ceiling = min(p.least+tolerance*float64(level+1), mediumLoad)
	}
	if b.credit == nil {
		b.credit = make([]float64, len(p.members))
	}
	b.entries = b.entries[:0]
	heaviest := 0.0
	for i, m := range p.members {
		if m.utilisation() >= b.ceiling || !m.healthy(now) {
			continue
		}
		weight := m.usable()
		if level == mediumBand {
			weight *= 1 - m.firm()
		}
		b.entries, heaviest = append(b.entries, entry{i, weight}), max(heaviest, weight)
	}
	for i := range b.entries {
		b.entries[i].weight = max(b.entries[i].weight/heaviest, minWeight)
	}
}

// position is the index in entries of the one whose turn it is.
func (b *band) position() int {
	at, _ := slices.BinarySearchFunc(b.entries, b.next, func(e entry, member int) int { return e.member - member })
	return at
}

// take deals the next turn to a member that can serve q, by deficit round robin.
// A dry query only looks.
func (p *pool) take(b *band, q *query) (member, bool) {
	for at, unable := b.position(), 0; unable < len(b.entries); {
		at %= len(b.entries)
		e := b.entries[at]
		m := p.members[e.member]
		switch {
		case m.utilisation() >= b.ceiling:
			b.entries, unable = slices.Delete(b.entries, at, at+1), 0
			continue
		case !m.serves(q):
			unable++
		case q.dry:
			return m, true
		default:
			unable = 0
			if b.credit[e.member] += e.weight; b.credit[e.member] >= 1 {
				b.credit[e.member]--
				b.next = e.member + 1
				return m, true
			}
		}
		at++
	}
	return member{}, false
}

// appendOthers fills urls to its capacity with members that are not yet in it.
// It looks at only a few, or a fleet behind one address, or with few holders of
// the version, would be searched whole for every redirect.
func (p *pool) appendOthers(urls []string, b *band, q *query) []string {
	at := b.position()
	for i := 0; i < min(len(b.entries), 4*cap(urls)) && len(urls) < cap(urls); i++ {
		m := p.members[b.entries[(at+i)%len(b.entries)].member]
		if !slices.Contains(urls, m.base) && m.serves(q) {
			urls = append(urls, m.base)
		}
	}
	return urls
}
