package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"spate/proto/pb"
)

var reads = []string{
	pb.Publisher_List_FullMethodName, pb.Publisher_Versions_FullMethodName, pb.Publisher_Sign_FullMethodName,
	pb.Publisher_ReleaseStatus_FullMethodName, pb.Publisher_Whoami_FullMethodName,
	pb.Admin_Status_FullMethodName, pb.Admin_Where_FullMethodName, pb.Admin_ListTokens_FullMethodName,
	pb.Admin_GetConfig_FullMethodName, pb.Admin_ListRoutes_FullMethodName, pb.Admin_ListIPSources_FullMethodName,
}

// IsRead reports whether a method changes nothing, and so may be answered
// without a leader when StaleHeader asks for that.
func IsRead(method string) bool { return slices.Contains(reads, method) }

// read waits long enough for an election. With still no leader it takes a
// follower's answer, because `status` is needed most when the quorum is lost.
func (c *Client) read(ctx context.Context, do func(context.Context, *try) error) error {
	err := c.callWithin(ctx, c.timing.patience*5/8, do)
	if status.Code(err) != codes.Unavailable {
		return err
	}
	ctx = metadata.AppendToOutgoingContext(ctx, StaleHeader, "yes")
	for _, conn := range c.servers.followers() {
		ctx, cancel := context.WithTimeout(ctx, c.timing.silence)
		stale := do(ctx, &try{client: c, conn: conn})
		cancel()
		if !transient(stale) && status.Code(stale) != codes.DeadlineExceeded {
			return plain(stale)
		}
	}
	return err
}

// followers lists the servers whose last word was that they do not lead.
func (s *servers) followers() (conns []*grpc.ClientConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, srv := range s.all {
		if notLeader(srv.trouble) != nil {
			conns = append(conns, srv.calls)
		}
	}
	return conns
}
