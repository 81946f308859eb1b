// Package planner decides which node fetches which chunk from where.
package planner

import (
	"time"

	"spate/internal/chunk"
	"spate/internal/cluster"
)

// Planner has its signatures only, so that its callers compile.
type Planner struct{}

func New() *Planner                                                                    { return &Planner{} }
func (p *Planner) Join(m Member, now time.Time)                                        {}
func (p *Planner) Ready(id cluster.MemberID, now time.Time)                            {}
func (p *Planner) Leave(id cluster.MemberID, now time.Time)                            {}
func (p *Planner) Forget(id cluster.MemberID, now time.Time)                           {}
func (p *Planner) Expect(m Member, now time.Time)                                      {}
func (p *Planner) Have(id cluster.MemberID, chunks ...chunk.ID)                        {}
func (p *Planner) Lost(id cluster.MemberID, chunks ...chunk.ID)                        {}
func (p *Planner) SetState(id cluster.MemberID, s State)                               {}
func (p *Planner) SetLeader(id cluster.MemberID)                                       {}
func (p *Planner) SetGroup(id cluster.ContentID, c Class)                              {}
func (p *Planner) Add(id cluster.ContentID, chunks ...chunk.Ref)                       {}
func (p *Planner) RemoveGroup(id cluster.ContentID)                                    {}
func (p *Planner) Urge(node cluster.MemberID, c chunk.ID, now time.Time)               {}
func (p *Planner) SetRoutes(routes []Route)                                            {}
func (p *Planner) SetCapped(idcs []cluster.IDC)                                        {}
func (p *Planner) Moving(t Transfer, wireBytes int64, now time.Time)                   {}
func (p *Planner) Ended(t Transfer, wireBytes int64, outcome Outcome, now time.Time)   {}
func (p *Planner) Plan(now time.Time) []Order                                          { return nil }
func (p *Planner) Busy() bool                                                          { return false }
func (p *Planner) Progress(id cluster.ContentID) Progress                              { return Progress{} }
func (p *Planner) Traffic() Traffic                                                    { return Traffic{} }
func (p *Planner) Holders(c chunk.ID) []cluster.MemberID                               { return nil }
func (p *Planner) Holds(id cluster.MemberID, c chunk.ID) bool                          { return false }
func (p *Planner) Grid(id cluster.ContentID, node cluster.MemberID, cells int) []uint8 { return nil }
