package planner

import (
	"spate/internal/chunk"
	"spate/internal/cluster"
)

// Member describes a coordinator or a node.
type Member struct {
	ID       cluster.MemberID
	IDC      cluster.IDC // empty for a coordinator
	Capacity int64       // bytes per second, or 0 if unknown
}

// State is what a member says about its own condition.
type State struct {
	Full  bool // it has no room: it gets no orders, but is still a source
	Tight bool // it has room only by dropping Old groups, so it is ordered none
	Busy  bool // downloaders fill its link, so others are preferred to pass chunks on
}

// Class says how much a group is wanted.
type Class uint8

// The classes, most wanted first.
const (
	Live Class = iota // live, staged or being uploaded
	Old               // kept but not live: fetched last
	Idle              // kept, but never fetched
)

// Route lets the nodes of To fetch from the nodes of From.
type Route struct{ From, To cluster.IDC }

// Transfer is one chunk on its way from Source to Node.
type Transfer struct {
	Node, Source cluster.MemberID
	Chunk        chunk.ID
}

// Outcome is how a transfer ended.
type Outcome uint8

// The outcomes.
const (
	Done      Outcome = iota // the node holds the chunk
	Failed                   // the source or the link was at fault
	Cancelled                // by order, or because another transfer won
	Refused                  // the receiver had trouble of its own, such as its disk
)

// Order tells Node to start a transfer at once, or to cancel it.
type Order struct {
	Transfer
	Ref    chunk.Ref
	Cancel bool
}

// Wait says why a node does not hold all of a group yet.
type Wait uint8

// The reasons for waiting.
const (
	Nothing       Wait = iota // the node holds the whole group
	Transferring              // chunks of the group are on their way to it
	Queued                    // its own link or its IDC's is taken by other transfers
	Offline                   // it is not connected, or its full report is not in
	Full                      // it has no room
	Resting                   // its transfers failed, and it will be tried again
	SourceResting             // every source of its next chunk failed, and will be tried again
	NoSource                  // no member that it may fetch from holds its next chunk
	Neighbour                 // the node of its IDC that may hold its next chunk is reconnecting
	Upstream                  // its next chunk will come over a route, from an IDC that lacks it too
	Unwanted                  // the group is Idle
)

func (w Wait) String() string {
	return [...]string{
		Nothing:       "complete",
		Transferring:  "transferring",
		Queued:        "queued behind other transfers",
		Offline:       "not connected",
		Full:          "no room on its disk",
		Resting:       "resting after failed transfers",
		SourceResting: "its sources are resting after failed transfers",
		NoSource:      "no reachable server holds a chunk it needs",
		Neighbour:     "waiting for a neighbour to reconnect",
		Upstream:      "waiting for the IDC that feeds its own",
		Unwanted:      "this version is not being fetched",
	}[w]
}

// Progress is how far a group has spread.
type Progress struct {
	Bytes  int64 // of the group's distinct chunks
	Chunks int
	IDCs   []IDCProgress // sorted by name
}

// IDCProgress is how far a group has spread in one IDC.
type IDCProgress struct {
	IDC      cluster.IDC
	Bytes    int64 // raw bytes of which its ready nodes have at least one copy
	Complete bool  // its ready nodes have one full copy between them
	Inflow
	Nodes []NodeProgress // sorted by ID
}

// NodeProgress is how much of a group one node holds.
type NodeProgress struct {
	ID       cluster.MemberID
	Bytes    int64
	Complete bool
	Wait     Wait
}

// Inflow counts the wire bytes that came into an IDC from outside.
type Inflow struct {
	Entered  int64 // including those of failed and cancelled transfers
	Repeated int64 // the part of Entered that did not bring a first copy
}

// Traffic is all that has moved since the planner was made.
type Traffic struct {
	IDCs []IDCTraffic // sorted by name
}

// IDCTraffic is what has moved into and inside one IDC.
type IDCTraffic struct {
	IDC cluster.IDC
	Inflow
	Nodes []NodeTraffic // sorted by ID
}

// NodeTraffic is what one node has taken, by where it came from.
type NodeTraffic struct {
	ID                    cluster.MemberID
	Centre, Local, Routed Taken
}

// Taken counts whole chunks received, and wire bytes whether or not their
// transfers finished.
type Taken struct{ Chunks, Bytes int64 }
