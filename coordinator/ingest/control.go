package ingest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

const (
	// maxLine has room for a token that lists many coordinators.
	maxLine      = 8 << 10
	replyTimeout = 30 * time.Second
	// telnetCommands is the bytes that may come before ABOR, to get attention.
	telnetCommands = 0xf0
)

// command is one line from the client, or why none came.
type command struct {
	verb, argument string
	err            error
}

// reply is an answer to a command.
type reply struct {
	code int
	text string
	more []string // sent indented, between the text and a closing line
}

func say(code int, format string, args ...any) reply {
	return reply{code: code, text: fmt.Sprintf(format, args...)}
}

// sayOr is say, unless err is set.
func sayOr(err error, code int, format string, args ...any) reply {
	if err != nil {
		return failure(err)
	}
	return say(code, format, args...)
}

// replyError is a failure for which FTP has a code of its own.
type replyError struct{ reply }

func (e replyError) Error() string { return e.text }

func failure(err error) reply {
	if e, ok := errors.AsType[replyError](err); ok {
		return e.reply
	}
	_, code := refusal(err)
	return reply{code: code, text: reason(err)}
}

// control is an FTP control connection.
type control struct {
	conn     net.Conn
	reader   *bufio.Reader
	incoming chan command
	awaited  bool // a goroutine is reading the next command
}

func newControl(conn net.Conn) *control {
	return &control{conn: conn, reader: bufio.NewReaderSize(conn, maxLine), incoming: make(chan command, 1)}
}

// next delivers the next command, which must be passed to took. Nothing is read
// ahead, so that TLS can start after any command.
func (c *control) next() <-chan command {
	if !c.awaited {
		c.awaited = true
		go func() { c.incoming <- c.read() }()
	}
	return c.incoming
}

func (c *control) took(cmd command) command {
	c.awaited = false
	return cmd
}

func (c *control) read() command {
	line, err := c.reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return command{err: fmt.Errorf("a command has more than %d bytes", maxLine)}
	} else if err != nil {
		return command{err: errors.New("the control connection was closed")}
	}
	for line[0] >= telnetCommands {
		line = line[1:]
	}
	verb, argument, _ := strings.Cut(strings.TrimRight(string(line), "\r\n"), " ")
	return command{verb: strings.ToUpper(verb), argument: argument}
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// send closes the connection if it fails, which ends the session.
func (c *control) send(r reply) {
	text := fmt.Sprintf("%d %s\r\n", r.code, oneLine.Replace(r.text))
	if len(r.more) > 0 {
		text = fmt.Sprintf("%d-%s\r\n %s\r\n%[1]d end\r\n", r.code, oneLine.Replace(r.text), strings.Join(r.more, "\r\n "))
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if _, err := c.conn.Write([]byte(text)); err != nil {
		c.conn.Close()
	}
}

func (c *control) close() {
	c.conn.Close()
	if c.awaited {
		c.took(<-c.incoming)
	}
}
