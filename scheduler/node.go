package scheduler

import (
	"time"

	"spate/internal/cluster"
	"spate/iplib"
)

// silentAfter is how long a node may go without a report and still be chosen.
const silentAfter = 4 * time.Second

// Node is what a node says about itself, and whether it is being drained.
type Node struct {
	ID       cluster.MemberID
	Name     string
	IDC      cluster.IDC
	Carriers []iplib.Carrier
	Region   iplib.Region
	URLs     []string // base URLs, http or https, with addresses or host names
	Capacity int64    // bytes a second
	Draining bool
}

type node struct {
	Node
	load
	addresses []address

	answering  bool
	silentAt   time.Time // when it will count as silent, without another report
	trouble    string    // why it takes no chunks
	seq        cluster.Seq
	incomplete map[cluster.ContentID]struct{}
}

func (n *node) progress(seq cluster.Seq, incomplete, complete []cluster.ContentID) {
	n.seq = seq
	for _, id := range incomplete {
		n.incomplete[id] = struct{}{}
	}
	for _, id := range complete {
		delete(n.incomplete, id)
	}
}

// ailment says why n gets no downloads at all, or is empty.
func (n *node) ailment(now time.Time) string {
	switch {
	case n.Draining:
		return "draining"
	case !n.answering:
		return "its download port does not answer"
	case !now.Before(n.silentAt):
		return "silent"
	}
	return ""
}

func (n *node) healthy(now time.Time) bool { return n.ailment(now) == "" }

func (n *node) lacks(id cluster.ContentID) bool {
	_, lacks := n.incomplete[id]
	return lacks
}

// serves reports whether n can take q, leaving load aside.
func (n *node) serves(q *query) bool {
	return n.seq >= q.knownAt && (!n.lacks(q.content) || q.mayFetch && n.trouble == "") && n.healthy(q.now)
}

func (n *node) on(p iplib.Place) bool {
	for _, carrier := range n.Carriers {
		if p.On(carrier) {
			return true
		}
	}
	return false
}
