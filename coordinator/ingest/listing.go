package ingest

import (
	"bufio"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"spate/internal/name"
)

const (
	// timeVal is the form of a time in RFC 3659.
	timeVal = "20060102150405"
	// recent is how long `ls -l` shows a file's time of day in place of its year.
	recent = 180 * 24 * time.Hour
)

var allFacts = []string{"type", "size", "modify"}

// lsFlags is what clients put before a path, taking LIST for ls.
var lsFlags = regexp.MustCompile(`^(-[a-zA-Z]+( +|$))+`)

func withoutFlags(next handler) handler {
	return func(s *session, ctx context.Context, argument string) reply {
		return next(s, ctx, lsFlags.ReplaceAllString(argument, ""))
	}
}

func (s *session) list(ctx context.Context, at name.Path) reply {
	return s.sendListing(ctx, at, true, func(e entry) string {
		mode, layout := "-rw-r--r--", "Jan _2 15:04"
		if e.dir {
			mode = "drwxr-xr-x"
		}
		if time.Since(e.modified) > recent {
			layout = "Jan _2  2006"
		}
		return fmt.Sprintf("%s 1 spate spate %13d %s %s", mode, e.size, e.modified.UTC().Format(layout), e.path.Base())
	})
}

// nlst gives names that the client can use from where it is.
func (s *session) nlst(ctx context.Context, raw string) reply {
	at, err := s.resolve(raw)
	if err != nil {
		return failure(err)
	}
	return s.sendListing(ctx, at, true, func(e entry) string {
		rel, _ := e.path.Rel(at)
		return path.Join(raw, string(rel))
	})
}

func (s *session) mlsd(ctx context.Context, at name.Path) reply {
	return s.sendListing(ctx, at, false, func(e entry) string { return s.factsOf(e) + " " + string(e.path.Base()) })
}

func (s *session) mlst(ctx context.Context, at name.Path) reply {
	e, err := s.drive.stat(ctx, at)
	if err != nil {
		return failure(err)
	}
	return reply{250, "facts", []string{s.factsOf(e) + " /" + string(at)}}
}

func (s *session) size(ctx context.Context, at name.Path) reply {
	e, err := s.drive.file(ctx, at)
	return sayOr(err, 213, "%d", e.size)
}

func (s *session) mdtm(ctx context.Context, at name.Path) reply {
	e, err := s.drive.file(ctx, at)
	return sayOr(err, 213, "%s", e.modified.UTC().Format(timeVal))
}

// sendListing sends a line for each entry of a directory, or with orFile for a file.
func (s *session) sendListing(ctx context.Context, at name.Path, orFile bool, line func(entry) string) reply {
	return s.transfer(ctx, func(ctx context.Context, connect connect) reply {
		top, err := s.drive.stat(ctx, at)
		entries := s.drive.list(ctx, at)
		switch {
		case err != nil:
			return failure(err)
		case !top.dir && !orFile:
			return say(501, "%q is a file", at)
		case !top.dir:
			entries = func(yield func(entry, error) bool) { yield(top, nil) }
		}
		conn, err := connect(ctx)
		if err != nil {
			return failure(err)
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		out := bufio.NewWriter(conn)
		for e, err := range entries {
			if err != nil {
				return failure(err)
			}
			_ = conn.SetWriteDeadline(time.Now().Add(s.server.timing.stall))
			if _, err := out.WriteString(line(e) + "\r\n"); err != nil {
				break // Flush reports it.
			}
		}
		if err := out.Flush(); err != nil {
			return failure(brokeOff(err))
		}
		return say(226, "listed")
	})
}

func (s *session) factsOf(e entry) (facts string) {
	values := map[string]string{"type": "dir", "modify": e.modified.UTC().Format(timeVal)}
	if !e.dir {
		values["type"], values["size"] = "file", strconv.FormatInt(e.size, 10)
	}
	for _, fact := range s.facts {
		if value, ok := values[fact]; ok {
			facts += fact + "=" + value + ";"
		}
	}
	return facts
}

// offeredFacts marks those that the client has chosen.
func (s *session) offeredFacts() (list string) {
	for _, fact := range allFacts {
		if list += fact; slices.Contains(s.facts, fact) {
			list += "*"
		}
		list += ";"
	}
	return list
}

func (s *session) chooseFacts(wanted string) reply {
	s.facts = nil
	chosen := ""
	for _, fact := range allFacts {
		if slices.Contains(strings.Split(wanted, ";"), fact) {
			s.facts, chosen = append(s.facts, fact), chosen+fact+";"
		}
	}
	return say(200, "%s", strings.TrimSpace("MLST OPTS "+chosen))
}
