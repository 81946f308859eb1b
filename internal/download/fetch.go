package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"spate/internal/wire"
)

var (
	errStalled    = errors.New("stopped sending")
	errSlow       = errors.New("is far slower than another node")
	errRedirected = errors.New("redirected")
	errMismatch   = errors.New("the bytes received do not have the listed SHA-256")
)

// fatal marks an error that no other server or later try can cure.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// span is the part of a file that is still wanted, and where its bytes go.
type span struct {
	file     *file
	from, to int64
	pin      int // see servers.pick
	write    func(p []byte, at int64) error
}

type buffer [256 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// fetch gets all of sp from whichever servers work. It gives up only when the
// origin refuses, or when the whole download has stood still for too long.
func (j *Job) fetch(ctx context.Context, sp span) error {
	last := errors.New("every server has failed or asked for a pause")
	for sp.from < sp.to {
		s, wait := j.servers.pick(time.Now(), sp.pin)
		if s == nil {
			if err := wire.Sleep(ctx, min(wait, j.timing.patience)); err != nil {
				return err
			}
		} else if err := j.try(ctx, s, &sp); ctx.Err() != nil {
			return ctx.Err()
		} else if f, ok := errors.AsType[fatal](err); ok {
			return f.error
		} else if err != nil && !errors.Is(err, errRedirected) {
			last = err
		}
		if sp.from < sp.to && time.Since(*j.lastByte.Load()) > j.timing.patience {
			return fmt.Errorf("%w a byte for %s: %w", ErrUnavailable, j.timing.patience, last)
		}
	}
	return nil
}

// try makes one request, advances sp, and tells j.servers how it went.
func (j *Job) try(ctx context.Context, s *server, sp *span) error {
	began, length, query := time.Now(), sp.to-sp.from, j.grant.current()
	err := j.request(ctx, s, sp, query)
	refusal, _ := errors.AsType[*StatusError](err)
	switch {
	case err == nil:
		j.servers.release(s, length, time.Since(began))
	case errors.Is(err, errRedirected):
		j.servers.release(s, 0, 0)
	case refusal == nil:
		j.servers.fail(s, time.Now(), 0)
		return fmt.Errorf("%s: %w", s.base, err)
	case s == j.servers.origin && !refusal.temporary():
		j.servers.release(s, 0, 0)
		if !refusal.Denied() {
			return fatal{err}
		}
		if renewed, signErr := j.grant.renew(ctx, query); !renewed {
			return fatal{cmp.Or(signErr, err)}
		}
	default: // A node that refuses may only be behind: the origin decides.
		j.servers.fail(s, time.Now(), refusal.retryAfter)
	}
	return err
}

func (j *Job) request(ctx context.Context, s *server, sp *span, query string) error {
	length := sp.to - sp.from
	ctx, alive, stop := j.watch(ctx, func(taken time.Duration) bool {
		return j.servers.outpaced(s, time.Now(), length, taken)
	})
	defer stop()

	path := j.pathOf(sp.file)
	header := http.Header{"Accept-Encoding": {"identity"}}
	want, wantRange := http.StatusOK, ""
	if length < sp.file.size {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", sp.from, sp.to-1))
		want, wantRange = http.StatusPartialContent, fmt.Sprintf("bytes %d-%d/%d", sp.from, sp.to-1, sp.file.size)
	}
	resp, err := j.get(ctx, withQuery(s.base+path, query), header)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode/100 == 3 && s == j.servers.origin:
		return j.follow(resp, path)
	case resp.StatusCode/100 != 2:
		return refusalOf(resp)
	case resp.StatusCode != want || resp.Header.Get("Content-Range") != wantRange:
		return errors.New("did not send the range that was asked for")
	}
	return j.receive(resp.Body, sp, alive)
}

// follow learns the nodes that a redirect names.
func (j *Job) follow(resp *http.Response, path string) error {
	_, _ = io.CopyN(io.Discard, resp.Body, maxMessage) // keeps the connection
	bases := nodesOf(resp, path)
	if len(bases) == 0 {
		return errors.New("redirected to no usable node")
	}
	j.servers.learn(time.Now(), bases)
	return errRedirected
}

func (j *Job) receive(body io.Reader, sp *span, alive func()) error {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for sp.from < sp.to {
		n, err := body.Read(buf[:min(int64(len(buf)), sp.to-sp.from)])
		if n > 0 {
			if err := sp.write(buf[:n], sp.from); err != nil {
				return fatal{err}
			}
			sp.from += int64(n)
			j.done.Add(int64(n))
			j.fetched.Add(int64(n))
			j.moved()
			alive()
		}
		if err != nil && sp.from < sp.to {
			return fmt.Errorf("broke off: %w", err)
		}
	}
	return nil
}

// watch returns a context for one request. It ends once alive has not been
// called for too long, or once outpaced, if given, says so.
func (j *Job) watch(parent context.Context, outpaced func(taken time.Duration) bool) (ctx context.Context, alive, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	began := time.Now()
	var heard atomic.Int64
	var check func()
	var timer atomic.Pointer[time.Timer]
	check = func() {
		switch taken := time.Since(began); {
		case ctx.Err() != nil:
		case taken-time.Duration(heard.Load()) > j.timing.stall:
			cancel(errStalled)
		case outpaced != nil && outpaced(taken):
			cancel(errSlow)
		default:
			timer.Store(time.AfterFunc(j.timing.slow/4, check))
		}
	}
	timer.Store(time.AfterFunc(j.timing.slow, check))
	alive = func() { heard.Store(int64(time.Since(began))) }
	return ctx, alive, func() { cancel(nil); timer.Load().Stop() }
}
