package uplink

import (
	"testing"

	"spate/proto/pb"
)

func TestOnlyTheNewestLeaderIsObeyed(t *testing.T) {
	u, a, b := New(Config{}), new(session), new(session)
	for _, step := range []struct {
		what        string
		from        *session
		epoch, term uint64
		leads, obey bool
	}{
		{"a follower", b, 1, 0, false, false},
		{"the first leader", a, 1, 7, true, true},
		{"its successor", b, 1, 8, true, true},
		{"the deposed leader", a, 1, 7, true, false},
		{"the successor again", b, 1, 8, true, true},
		{"a restored cluster, whose terms start again", a, 2, 2, true, true},
		{"a leader of the lost history", b, 1, 9, true, false},
		{"a leader that has stepped down", a, 2, 0, false, false},
	} {
		if got := u.heed(step.from, &pb.Directive{Epoch: step.epoch, Term: step.term, Leader: step.leads}); got != step.obey {
			t.Errorf("%s: obeyed is %t", step.what, got)
		}
	}
}
