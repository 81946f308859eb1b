package client

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/proto/pb"
)

func commit(t *testing.T, c *Client) error {
	_, err := c.Publisher.Commit(t.Context(), &pb.CommitRequest{})
	return err
}

func TestAFollowerLeadsToTheLeader(t *testing.T) {
	f := newFakeCluster(t)
	c := f.client(t, 2)
	must(t, commit(t, c))
	must(t, commit(t, c))
	if f.count("Commit") != 2 || len(f.requests) != 2 {
		t.Errorf("the leader saw %v under the keys %v", f.calls, f.requests)
	}
}

func TestDeadAndSilentAddressesHoldNothingUp(t *testing.T) {
	f := newFakeCluster(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	f.members[1].kill()
	tok, times := f.token, defaultTiming
	tok.Addresses, times.silence = []string{silent.Addr().String(), "bad address%", f.members[1].address, f.members[0].address}, time.Hour
	c := newClient(tok, times)
	defer c.Close()
	must(t, commit(t, c))
}

func TestGivingUpSaysWhy(t *testing.T) {
	for want, spoil := range map[string]func(*fakeCluster){
		"no quorum":                     func(f *fakeCluster) { f.leader.Store(nil) },
		"no coordinator can be reached": func(f *fakeCluster) { f.members[1].kill() },
		"(no answer)":                   func(f *fakeCluster) { f.members[1].frozen.Store(true) },
		"cannot reach the leader":       func(f *fakeCluster) { f.members[0].kill() },
		"another cluster":               func(f *fakeCluster) { f.token.CA[0]++ },
		"too busy": func(f *fakeCluster) {
			f.before = func(context.Context, *fakeMember, string) error { return status.Error(codes.Unavailable, "too busy") }
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFakeCluster(t)
			spoil(f)
			c := f.client(t, 1)
			c.timing.patience = 300 * time.Millisecond
			err := commit(t, c)
			for tries := 0; tries < 20 && !strings.Contains(err.Error(), want); tries++ {
				err = commit(t, c) // On a busy machine, the answers may not have come yet.
			}
			code := codes.Unavailable
			if want == "another cluster" { // no use in trying again
				code = codes.Unauthenticated
			}
			if t.Log(err); status.Code(err) != code || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "rpc error") {
				t.Fail()
			}
		})
	}
}

func TestAFollowerAnswersAReadWhenThereIsNoLeader(t *testing.T) {
	f := newFakeCluster(t)
	f.leader.Store(nil)
	c := f.client(t, 1)
	c.timing.patience = 300 * time.Millisecond
	who, err := c.Publisher.Whoami(t.Context(), &emptypb.Empty{})
	for tries := 0; tries < 20 && err != nil; tries++ {
		who, err = c.Publisher.Whoami(t.Context(), &emptypb.Empty{}) // On a busy machine, it may not have been reached yet.
	}
	if err != nil || len(who.Addresses) != 3 {
		t.Errorf("got %v, %v", who, err)
	}
}

func TestARefusalIsPlainAndFinal(t *testing.T) {
	f := newFakeCluster(t)
	tok := f.token
	tok.Secret[0]++
	c := New(tok)
	if err := commit(t, c); status.Code(err) != codes.Unauthenticated || err.Error() != "the token is wrong" {
		t.Errorf("got %v", err)
	}
	c.Close()
	if err := commit(t, c); !errors.Is(err, errClosed) {
		t.Errorf("after Close, got %v", err)
	}
}

func TestWatchResumesAtEachNewLeader(t *testing.T) {
	enough := status.Error(codes.Unavailable, "enough")
	var seen []uint64
	err := newFakeCluster(t).client(t, 0).Watch(t.Context(), new(uint64(3)), func(r *pb.WatchResponse) error {
		if seen = append(seen, r.Seq); len(seen) == 4 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || !slices.Equal(seen, []uint64{4, 5, 6, 7}) {
		t.Errorf("saw %v, then %v", seen, err)
	}
}

func TestAnImportIsSentAgainToTheNextLeader(t *testing.T) {
	f := newFakeCluster(t)
	f.failAt("ImportIPSource", 1, depose)
	r, err := f.client(t, 0).ImportIPSource(t.Context(), "list", make([]byte, 3*frameSize+1))
	if err != nil || r.Ranges != 3*frameSize+1 || r.Outcome.Event.Subject != "list" || len(f.requests) != 1 {
		t.Errorf("got %v, %v", r, err)
	}
}

func TestABackupIsRetriedOnlyBeforeItsFirstByte(t *testing.T) {
	f := newFakeCluster(t)
	f.failAt("Backup", 1, depose)
	var out bytes.Buffer
	err := f.client(t, 0).Backup(t.Context(), &out)
	if err == nil || !strings.Contains(err.Error(), "cut off") || out.String() != "start" {
		t.Errorf("wrote %q, then %v", &out, err)
	}
}
