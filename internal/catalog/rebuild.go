package catalog

// draft is a catalog that is being rebuilt from its history.
type draft struct {
	state     *State
	raftIndex uint64
}

// Withhold starts a rebuild, if the replica is empty. Until Reveal, changes
// show only in Position, and are not saved. Readers would take an early state
// for the truth: that a live file does not exist, or that a removed one does.
func (r *Replica) Withhold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.State(); s.Cluster() == nil {
		r.draft = &draft{s, r.raftIndex}
	}
}

// Reveal ends a rebuild, if one is running.
func (r *Replica) Reveal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.draft
	if r.draft = nil; d != nil && d.state != r.State() {
		r.advance(d.state, r.State().Diff(d.state), d.raftIndex)
	}
}
