// Package ingest takes uploads over HTTP and FTP. It has no rights of its own:
// it is a client of the cluster with the uploader's token, so it works on a
// follower, and prefixes, revocation and the record of changes hold as for `put`.
package ingest

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"spate/internal/client"
	"spate/internal/cluster"
	"spate/internal/name"
	"spate/internal/pki"
	"spate/internal/token"
)

// maxUploads bounds memory: a running upload holds several chunks.
const maxUploads = 8

// timing is how long a client is waited for.
type timing struct {
	turn   time.Duration // for one of the running uploads to end
	stall  time.Duration // for the next byte of a transfer
	login  time.Duration // from connecting to being logged in
	idle   time.Duration // for the next FTP command
	settle time.Duration // after an FTP file's end, for a sign that it was an abort
}

var defaultTiming = timing{
	turn:   20 * time.Second,
	stall:  2 * time.Minute,
	login:  30 * time.Second,
	idle:   5 * time.Minute,
	settle: 250 * time.Millisecond,
}

// Gateway is safe for concurrent use.
type Gateway struct {
	address string
	ca      pki.Fingerprint
	log     *slog.Logger
	timing  timing
	uploads chan struct{} // one element for each that is running
}

// New returns the gateway to the cluster ca, which has a coordinator at address.
func New(address string, ca pki.Fingerprint, log *slog.Logger) *Gateway {
	return &Gateway{address: address, ca: ca, log: log, timing: defaultTiming, uploads: make(chan struct{}, maxUploads)}
}

// user is the holder of a token that may publish. Close it after use.
type user struct {
	*client.Client
	gateway *Gateway
	prefix  name.Path
	log     *slog.Logger
}

func (g *Gateway) login(ctx context.Context, encoded, protocol, from string) (*user, error) {
	t, err := token.ParseRelayed(encoded, g.address, g.ca)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	c := client.New(t)
	who, err := c.Publisher.Whoami(ctx, &emptypb.Empty{})
	if role := cluster.Role(who.GetToken().GetRole()); err == nil && role != cluster.Publisher && role != cluster.Admin {
		err = status.Errorf(codes.PermissionDenied, "wrong role: this token has the role %s, and an upload needs a publisher or an admin", role)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return &user{Client: c, gateway: g, prefix: name.Path(who.Token.Prefix), log: g.log.With("by", protocol, "from", from, "actor", who.Token.Id)}, nil
}

// refusal gives the HTTP status and the FTP reply code for a failure.
func refusal(err error) (httpStatus, ftpCode int) {
	switch status.Code(err) {
	case codes.Unauthenticated:
		return http.StatusUnauthorized, 530
	case codes.PermissionDenied:
		return http.StatusForbidden, 550
	case codes.NotFound:
		return http.StatusNotFound, 550
	case codes.InvalidArgument:
		return http.StatusBadRequest, 553
	case codes.FailedPrecondition:
		return http.StatusConflict, 550
	case codes.Aborted:
		return http.StatusBadRequest, 426
	case codes.ResourceExhausted:
		return http.StatusInsufficientStorage, 552
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return http.StatusServiceUnavailable, 451
	}
	if _, fromCluster := status.FromError(err); !fromCluster { // Put found fault with the file.
		return http.StatusUnprocessableEntity, 550
	}
	return http.StatusInternalServerError, 451
}

func reason(err error) string { return status.Convert(err).Message() }

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }

func refuse(format string, args ...any) error {
	return status.Errorf(codes.FailedPrecondition, format, args...)
}

// brokeOff is the failure of a transfer that the client did not finish.
func brokeOff(cause error) error {
	return status.Errorf(codes.Aborted, "the transfer broke off: %v", cause)
}
