package client

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/name"
	"spate/proto/pb"
)

// StagedError means that a put made a version that was not allowed to go live.
type StagedError struct {
	Release name.Path
	Version uint64
	Reason  string
}

func (e *StagedError) Error() string {
	return fmt.Sprintf("version %d of %s stays staged: %s", e.Version, e.Release, e.Reason)
}

// statusError is a gRPC status that reads as its message alone.
type statusError struct {
	status *status.Status
	cause  error
}

func (e *statusError) Error() string              { return e.status.Message() }
func (e *statusError) GRPCStatus() *status.Status { return e.status }
func (e *statusError) Unwrap() error              { return e.cause }

func newError(code codes.Code, format string, args ...any) error {
	return &statusError{status: status.Newf(code, format, args...)}
}

// plain takes the "rpc error" wrapper off a status.
func plain(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return &statusError{s, err}
	}
	return err
}

// interrupted is the error of a call whose context has ended.
func interrupted(ctx context.Context) error {
	cause := context.Cause(ctx)
	if _, ok := status.FromError(cause); ok {
		return cause
	}
	return &statusError{status.New(status.FromContextError(ctx.Err()).Code(), cause.Error()), cause}
}

// final marks an error that must end a call, whatever its code.
type final struct{ error }

// transient reports whether another try may succeed. A server that is stopping
// cancels its calls.
func transient(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Canceled
}

// notLeader returns a follower's directions, or nil if err has none.
func notLeader(err error) *pb.NotLeader {
	for _, detail := range status.Convert(err).Details() {
		if d, ok := detail.(*pb.NotLeader); ok {
			return d
		}
	}
	return nil
}
