package consensus

import (
	"github.com/hashicorp/raft"

	"spate/internal/cluster"
)

// progress is what a reachable follower has confirmed to this leader.
type progress struct {
	header    raft.RPCHeader
	term      uint64 // the leader's
	lastIndex uint64 // the follower's log matches the leader's up to here
	lastTerm  uint64 // of the entry at lastIndex
	told      uint64 // the commit index that it was last sent

	announcing bool
}

// record notes that a follower has accepted req.
func (t *transport) record(id cluster.MemberID, req *raft.AppendEntriesRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.followers[id]
	if p == nil || p.term != req.Term {
		p = &progress{header: req.RPCHeader, term: req.Term}
		t.followers[id] = p
	}
	p.lastIndex, p.lastTerm = req.PrevLogEntry, req.PrevLogTerm
	if n := len(req.Entries); n > 0 {
		p.lastIndex, p.lastTerm = req.Entries[n-1].Index, req.Entries[n-1].Term
	}
	p.told = max(p.told, min(req.LeaderCommitIndex, p.lastIndex))
	t.announceTo(id, p)
}

// forget drops a follower that did not answer.
func (t *transport) forget(id cluster.MemberID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.followers, id)
}

// announce tells followers at once of entries that they hold and that have been
// committed. Raft says so only with the next entry or after CommitTimeout, and
// a short timeout would keep an idle cluster busy. The message is the empty
// AppendEntries that raft would send later, and costs no write to disk.
func (t *transport) announce() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.followers {
		t.announceTo(id, p)
	}
}

// announceTo needs t.mu held.
func (t *transport) announceTo(id cluster.MemberID, p *progress) {
	commit, ok := t.commitIndex(p.term)
	commit = min(commit, p.lastIndex)
	if !ok || p.announcing || commit <= p.told {
		return
	}
	p.announcing, p.told = true, commit
	req := &raft.AppendEntriesRequest{RPCHeader: p.header, Term: p.term, PrevLogEntry: p.lastIndex, PrevLogTerm: p.lastTerm, LeaderCommitIndex: commit}
	t.announcers.Go(func() {
		// If this is lost, raft's own message follows.
		_ = t.NetworkTransport.AppendEntries(raft.ServerID(id), raft.ServerAddress(id), req, new(raft.AppendEntriesResponse))
		t.mu.Lock()
		defer t.mu.Unlock()
		p.announcing = false
		t.announceTo(id, p)
	})
}

// commitIndex returns what this member has committed as the leader of term.
func (t *transport) commitIndex(term uint64) (uint64, bool) {
	r, ok := t.leading(term)
	if !ok {
		return 0, false
	}
	// The term is checked again afterwards, because an index learnt from a
	// later leader may cover other entries than this term's followers hold.
	commit := r.CommitIndex()
	return commit, leads(r, term)
}

// holds reports whether a follower has confirmed the log up to index in term.
func (t *transport) holds(id cluster.MemberID, term, index uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.followers[id]
	return p != nil && p.term == term && p.lastIndex >= index
}

// furthest returns the one of ids that has confirmed the most in term.
func (t *transport) furthest(ids []cluster.MemberID, term uint64) (best cluster.MemberID, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var most uint64
	for _, id := range ids {
		if p := t.followers[id]; p != nil && p.term == term && p.lastIndex > most {
			best, most = id, p.lastIndex
		}
	}
	return best, most > 0
}
