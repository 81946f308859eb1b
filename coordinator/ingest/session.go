package ingest

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"time"

	"spate/internal/name"
)

// session is one FTP client. Only the goroutine of run changes it.
type session struct {
	server        *FTP
	control       *control
	local, remote netip.Addr
	loginBy       time.Time

	secure    bool // the control connection has TLS
	sized     bool // PBSZ was given
	protected bool // data connections have TLS
	onlyEPSV  bool
	failures  int // to log in
	drive     drive
	dir       name.Path
	facts     []string
	data      *passive

	previous   string    // the last command, if it asked for another with a 3xx reply
	renameFrom name.Path // what RNFR named
	queue      []command // came during a transfer
}

func newSession(server *FTP, conn net.Conn) *session {
	return &session{
		server: server, control: newControl(conn), local: hostOf(conn.LocalAddr()), remote: hostOf(conn.RemoteAddr()),
		loginBy: time.Now().Add(server.timing.login), facts: allFacts,
	}
}

func (s *session) run(ctx context.Context) {
	defer s.close()
	conn := s.control.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for r := say(220, "Spate takes uploads; the password is a token"); ; {
		if s.control.send(r); r.code == 221 || r.code == 421 {
			return
		}
		if r.code == codeStartTLS && s.startTLS(ctx) != nil {
			return
		}
		cmd := s.next()
		if r = s.do(ctx, cmd); r.code/100 == 3 {
			s.previous = cmd.verb
		} else {
			s.previous = ""
		}
	}
}

func (s *session) close() {
	s.control.close()
	s.closeData()
	if s.loggedIn() {
		s.drive.Close()
	}
}

func (s *session) loggedIn() bool { return s.drive.user != nil }

// onLoopback reports whether the session may do without TLS.
func (s *session) onLoopback() bool { return s.local.IsLoopback() && s.remote.IsLoopback() }

func (s *session) next() (cmd command) {
	patience, late := s.server.timing.idle, errors.New("the session was idle for too long")
	if !s.loggedIn() {
		patience, late = time.Until(s.loginBy), errors.New("logging in took too long")
	}
	if patience <= 0 {
		return command{err: late}
	} else if len(s.queue) > 0 {
		cmd, s.queue = s.queue[0], s.queue[1:]
		return cmd
	}
	select {
	case cmd = <-s.control.next():
		return s.control.took(cmd)
	case <-time.After(patience):
		return command{err: late}
	}
}

func (s *session) do(ctx context.Context, cmd command) reply {
	v, known := verbs[cmd.verb]
	switch {
	case cmd.err != nil:
		return say(421, "%v", cmd.err)
	case !known:
		return say(500, "%.20q is not a command", cmd.verb)
	case v.needs&login != 0 && !s.loggedIn():
		return say(530, "log in first, with a token as the password")
	case v.needs&argument != 0 && cmd.argument == "":
		return say(501, "%s needs an argument", cmd.verb)
	}
	return v.run(s, ctx, cmd.argument)
}

// resolve turns a client's path into a name. Nothing is above the root.
func (s *session) resolve(raw string) (name.Path, error) {
	if !path.IsAbs(raw) {
		raw = "/" + string(s.dir) + "/" + raw
	}
	n, err := name.ParsePrefix(path.Clean(raw))
	if err != nil {
		return "", invalid(err)
	}
	return n, nil
}
