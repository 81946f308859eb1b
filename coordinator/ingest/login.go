package ingest

import (
	"context"
	"crypto/tls"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const maxLoginFailures = 3

// auth leaves the handshake until its reply has been sent.
func (s *session) auth(_ context.Context, mechanism string) reply {
	switch {
	case !slices.Contains([]string{"TLS", "TLS-C", "SSL"}, strings.ToUpper(mechanism)):
		return say(504, "use AUTH TLS")
	case s.secure || s.loggedIn():
		return say(534, "TLS starts once, before logging in")
	}
	return say(codeStartTLS, "start TLS")
}

// codeStartTLS is the last reply that is sent in the clear.
const codeStartTLS = 234

// startTLS drops whatever the client sent in the clear after AUTH, which anyone
// on the way could have added.
func (s *session) startTLS(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, s.loginBy)
	defer cancel()
	conn := tls.Server(s.control.conn, s.server.tls)
	s.control, s.secure = newControl(conn), true
	return conn.HandshakeContext(ctx)
}

func (s *session) pbsz(_ context.Context, size string) reply {
	if !s.secure {
		return say(503, "AUTH TLS must come first")
	}
	if _, err := strconv.ParseUint(size, 10, 32); err != nil {
		return say(501, "PBSZ takes a number")
	}
	s.sized = true
	return say(200, "PBSZ=0")
}

func (s *session) prot(_ context.Context, level string) reply {
	switch level = strings.ToUpper(level); {
	case !s.sized:
		return say(503, "PBSZ must come first")
	case level == "S" || level == "E":
		return say(536, "TLS has only the levels P and C")
	case level != "P" && level != "C":
		return say(504, "use PROT P")
	case level == "C" && !s.onLoopback():
		return say(534, "data needs TLS: use PROT P")
	}
	if protected := level == "P"; protected != s.protected {
		s.closeData() // It was opened for the other level.
		s.protected = protected
	}
	return say(200, "the level is %s", level)
}

// user refuses a client without TLS before it has sent its token.
func (s *session) user(context.Context, string) reply {
	switch {
	case !s.secure && !s.onLoopback():
		return say(534, "this server needs TLS: use AUTH TLS, which clients call explicit FTPS")
	case s.loggedIn():
		return say(530, "connect again to use another token")
	}
	return say(331, "send a token as the password")
}

func (s *session) pass(ctx context.Context, encoded string) reply {
	if s.previous != "USER" {
		return say(503, "USER must come just before PASS")
	}
	u, err := s.server.login(ctx, encoded, "ftp", s.remote.String())
	if err == nil {
		s.drive = drive{u, &s.server.folders}
		return say(230, "logged in")
	}
	// A client gives up on 530, and tries again later on 421.
	code := status.Code(err)
	if s.failures++; s.failures == maxLoginFailures || code != codes.Unauthenticated && code != codes.PermissionDenied {
		return say(421, "%s", reason(err))
	}
	return say(530, "%s", reason(err))
}
