// Package planner decides which node fetches which chunk from where, so that
// every link stays full and a chunk enters each IDC once.
//
// A Planner is a pure state machine: it does no I/O, reads no clock, and gives
// the same orders for the same calls. Every coordinator feeds its own all the
// reports, and only the leader asks for orders.
//
// It plans in two layers that run at once. An entry brings a chunk into an IDC
// through one node; relays pass it to the others while it is still arriving.
// Each IDC and each node has a backlog of what it lacks. Events mark the chunks
// there that are worth another look, and Plan looks only at those.
package planner

import (
	"slices"
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// tickEvery is how often, at most, Plan looks at every transfer and member.
const tickEvery = 50 * time.Millisecond

// Planner is not safe for concurrent use. Calls that name a member it has not
// been told of are ignored.
type Planner struct {
	now time.Time // the latest time that any call has given

	members      map[cluster.MemberID]*member
	coordinators []*member // sorted by ID
	sites        []*site   // sorted by name
	leader       cluster.MemberID
	routes       []Route
	capped       []cluster.IDC

	pieces  map[chunk.ID]*piece
	byIndex []*piece // nil where free lists the index
	free    []int
	groups  map[cluster.ContentID]*group

	transfers int         // running or being cancelled
	cancels   []*member   // nodes that are owed a cancel order
	orders    []Order     // what the running Plan will return
	alarms    []time.Time // sorted: when rests end
	retry     bool        // a source that was ruled out may be usable now
	rewire    bool        // routes changed, or an IDC on one came or went
	cutShort  bool        // Plan left work for the next tick

	ticked, sampled time.Time
	lenientUntil    time.Time // no transfer counts as stalled before this
}

// New returns a planner that knows of nothing.
func New() *Planner {
	return &Planner{
		members: map[cluster.MemberID]*member{},
		pieces:  map[chunk.ID]*piece{},
		groups:  map[cluster.ContentID]*group{},
	}
}

// Plan returns the orders that follow from all that it has been told. Call it
// after each batch of events, and every 100 ms while Busy. Each node must get
// its orders in sequence. A source's own order comes before those that name it.
func (p *Planner) Plan(now time.Time) []Order {
	p.advance(now)
	if p.now.Sub(p.ticked) >= tickEvery {
		p.tick()
	}
	p.orderCancels()
	p.followRoutes()
	if p.retry {
		p.retry = false
		p.retryResting()
	}
	// An entry into one IDC can give work to the IDCs that it feeds.
	for again := true; again; {
		again = false
		for _, s := range p.sites {
			if s.dirty {
				p.planSite(s)
				again = true
			}
		}
	}
	orders := p.orders
	p.orders = nil
	return orders
}

// Busy reports whether Plan may have orders to give though no event comes.
func (p *Planner) Busy() bool {
	return p.transfers > 0 || len(p.alarms) > 0 || p.retry || p.rewire || p.cutShort ||
		slices.ContainsFunc(p.sites, func(s *site) bool { return s.dirty || len(s.absent) > 0 })
}

func (p *Planner) planSite(s *site) {
	if s.review {
		s.review = false
		s.backlog.unparkAll()
	}
	p.planUrges(s)
	p.planEntries(s)
	// A relay that turns into an entry wakes more nodes, so the list can grow.
	for i := 0; i < len(s.awake); i++ {
		p.planRelays(s.awake[i])
		s.awake[i].awake = false
	}
	s.awake, s.dirty = s.awake[:0], false
}

// tick does what depends on time passing rather than on an event.
func (p *Planner) tick() {
	p.allowForPause()
	p.ticked, p.cutShort = p.now, false
	sampled := p.sampleSpeeds()
	for _, s := range p.sites {
		s.endGraces(p.now)
		s.dirty = true
		for _, n := range s.nodes {
			p.watch(n)
			if sampled {
				p.takeOver(n)
			}
			if n.backlog.pending() {
				n.wake()
			}
		}
	}
}

// advance moves the planner's time on, and rings the alarms that are due.
func (p *Planner) advance(now time.Time) {
	if now.After(p.now) {
		p.now = now
	}
	for len(p.alarms) > 0 && !p.alarms[0].After(p.now) {
		p.alarms, p.retry = p.alarms[1:], true
	}
}

// alarm has what waits for a resting member looked at again soon after at.
func (p *Planner) alarm(at time.Time) {
	at = at.Add(tickEvery - at.Sub(time.Unix(0, 0))%tickEvery)
	if i, found := slices.BinarySearchFunc(p.alarms, at, time.Time.Compare); !found {
		p.alarms = slices.Insert(p.alarms, i, at)
	}
}

func (p *Planner) retryResting() {
	for _, s := range p.sites {
		s.backlog.unparkResting()
		s.dirty = true
		for _, n := range s.nodes {
			n.backlog.unparkResting()
			if n.backlog.pending() {
				n.wake()
			}
		}
	}
}

// without removes x from list, keeping the order of the rest.
func without[T comparable](list []T, x T) []T {
	if i := slices.Index(list, x); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
