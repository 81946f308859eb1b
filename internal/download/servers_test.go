package download

import (
	"testing"
	"time"
)

func TestShortAnswerDoesNotHideHowFastARivalIs(t *testing.T) {
	ss, now := newServers("origin", quick), time.Now()
	ss.learn(now, []string{"fast", "hanging"})
	ss.release(ss.known["fast"], 4<<20, 10*time.Millisecond)
	ss.release(ss.known["fast"], 1<<10, 5*time.Millisecond)
	if !ss.outpaced(ss.known["hanging"], now, 4<<20, time.Second) {
		t.Error("a node that takes a hundred times as long is not outpaced")
	}
}
