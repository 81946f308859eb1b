package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/download"
	"spate/internal/screen"
	"spate/internal/wire"
)

type exitCode int

const (
	exitOK          exitCode = 0
	exitFailed      exitCode = 1
	exitUsage       exitCode = 2
	exitNotFound    exitCode = 3
	exitDenied      exitCode = 4
	exitUnavailable exitCode = 5
	exitRefused     exitCode = 6
	exitInterrupted exitCode = 130
)

const exitCodeHelp = `Exit codes:
  0    done
  1    failed for any other reason
  2    wrong command line, setting or value
  3    no such release, version, member or other name
  4    token or link missing, wrong, expired or not allowed to do this
  5    cluster unreachable or without a quorum: try again
  6    refused in the cluster's present state, or a put stayed staged
  130  interrupted`

// exitError is an error that has chosen its exit code.
type exitError struct {
	code exitCode
	error
}

func (e exitError) Unwrap() error { return e.error }

func failf(code exitCode, format string, args ...any) error {
	return exitError{code, fmt.Errorf(format, args...)}
}

func usagef(format string, args ...any) error { return failf(exitUsage, format, args...) }

func cancelled(err error) bool {
	return errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled
}

func codeOf(err error) exitCode {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	refusal, refused := errors.AsType[*download.StatusError](err)
	switch {
	case errors.Is(err, download.ErrBadURL):
		return exitUsage
	case errors.Is(err, download.ErrUnavailable):
		return exitUnavailable
	case wire.IsOtherCluster(err), refused && refusal.Denied():
		return exitDenied
	case refused && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusGone):
		return exitNotFound
	}
	switch status.Code(err) {
	case codes.InvalidArgument:
		return exitUsage
	case codes.NotFound:
		return exitNotFound
	case codes.Unauthenticated, codes.PermissionDenied:
		return exitDenied
	case codes.Unavailable, codes.DeadlineExceeded:
		return exitUnavailable
	case codes.FailedPrecondition, codes.AlreadyExists, codes.Aborted, codes.ResourceExhausted, codes.OutOfRange:
		return exitRefused
	}
	return exitFailed
}

// complain prints err without gRPC's framing, and without any token that was
// typed in the wrong place.
func (a *app) complain(err error) {
	text := regexp.MustCompile(`rpc error: code = \w+ desc = `).ReplaceAllString(err.Error(), "")
	text = regexp.MustCompile(`spate\d+_[a-z2-7]{16,}`).ReplaceAllString(text, "[token]")
	text = strings.ReplaceAll("spate: "+strings.TrimSpace(text), "\t", "  ")
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(a.stderr, screen.Printable(line))
	}
}
