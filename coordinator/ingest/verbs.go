package ingest

import (
	"context"
	"slices"
	"strings"

	"spate/internal/name"
)

// need is what a command must have.
type need uint8

const (
	login need = 1 << iota
	argument
)

type handler func(s *session, ctx context.Context, argument string) reply

type verb struct {
	needs need
	run   handler
}

var (
	noActiveMode = verb{0, always(502, "only passive mode is offered: use EPSV or PASV")}
	noResuming   = verb{0, always(502, "send the whole file again; what had arrived is not stored twice")}
	notOffered   = verb{0, always(502, "this command is not offered")}
)

var verbs = map[string]verb{
	"AUTH": {argument, (*session).auth},
	"PBSZ": {argument, (*session).pbsz},
	"PROT": {argument, (*session).prot},
	"USER": {0, (*session).user},
	"PASS": {0, (*session).pass},
	"CCC":  {0, always(534, "the control connection keeps its TLS")},
	"QUIT": {0, always(221, "goodbye")},

	"FEAT": {0, (*session).feat},
	"OPTS": {argument, (*session).opts},
	"NOOP": {0, always(200, "nothing done")},
	"SYST": {0, always(215, "UNIX Type: L8")},
	"HELP": {0, always(214, "upload, list, rename and delete in passive mode; FEAT lists the extensions")},
	"TYPE": {login | argument, oneOf("I", "L 8", "A", "A N")},
	"MODE": {login | argument, oneOf("S")},
	"STRU": {login | argument, oneOf("F")},
	"ALLO": {login, always(202, "no space needs to be reserved")},
	"SITE": {login | argument, (*session).site},
	"ACCT": {login, always(202, "no account is needed")},

	"PASV": {login, (*session).pasv},
	"EPSV": {login, (*session).epsv},
	"ABOR": {login, (*session).abor},
	"STOR": {login | argument, onPath((*session).stor)},
	"LIST": {login, withoutFlags(onPath((*session).list))},
	"NLST": {login, withoutFlags((*session).nlst)},
	"MLSD": {login, onPath((*session).mlsd)},
	"MLST": {login, onPath((*session).mlst)},
	"SIZE": {login | argument, onPath((*session).size)},
	"MDTM": {login | argument, onPath((*session).mdtm)},

	"PWD":  {login, (*session).pwd},
	"CWD":  {login | argument, onPath((*session).cwd)},
	"CDUP": {login, (*session).cdup},
	"MKD":  {login | argument, onPath((*session).mkd)},
	"RMD":  {login | argument, onPath((*session).rmd)},
	"DELE": {login | argument, onPath((*session).dele)},
	"RNFR": {login | argument, onPath((*session).rnfr)},
	"RNTO": {login | argument, onPath((*session).rnto)},

	"PORT": noActiveMode, "EPRT": noActiveMode,
	"REST": noResuming, "APPE": noResuming,
	"RETR": {0, always(502, "files are downloaded over HTTP")},
	"STAT": notOffered, "STOU": notOffered, "REIN": notOffered, "SMNT": notOffered,
}

func always(code int, text string) handler {
	return func(*session, context.Context, string) reply { return reply{code: code, text: text} }
}

// oneOf accepts a transfer parameter. None of them changes a byte.
func oneOf(values ...string) handler {
	return func(_ *session, _ context.Context, value string) reply {
		if !slices.Contains(values, strings.ToUpper(value)) {
			return say(504, "the choices are: %s", strings.Join(values, ", "))
		}
		return say(200, "files are stored exactly as they are sent")
	}
}

func onPath(run func(*session, context.Context, name.Path) reply) handler {
	return func(s *session, ctx context.Context, raw string) reply {
		path, err := s.resolve(raw)
		if err != nil {
			return failure(err)
		}
		return run(s, ctx, path)
	}
}

func (s *session) feat(context.Context, string) reply {
	return reply{211, "extensions", []string{"AUTH TLS", "PBSZ", "PROT", "EPSV", "SIZE", "MDTM", "MLST " + s.offeredFacts(), "TVFS", "UTF8"}}
}

func (s *session) opts(_ context.Context, option string) reply {
	switch verb, value, _ := strings.Cut(strings.ToLower(option), " "); {
	case verb == "utf8" && value != "off":
		return say(200, "names are always UTF-8")
	case verb == "mlst":
		return s.chooseFacts(value)
	}
	return say(501, "there is no such option")
}

// site lets CHMOD pass, because a mirror counts its refusal as a failure.
func (s *session) site(ctx context.Context, command string) reply {
	if verb, _, _ := strings.Cut(command, " "); strings.EqualFold(verb, "CHMOD") {
		return say(202, "permissions are not kept")
	}
	return notOffered.run(s, ctx, command)
}

// quoted is a directory as a 257 reply names it.
func quoted(dir name.Path) string { return `"/` + strings.ReplaceAll(string(dir), `"`, `""`) + `"` }

func (s *session) pwd(context.Context, string) reply {
	return say(257, "%s is the current directory", quoted(s.dir))
}

func (s *session) cwd(ctx context.Context, path name.Path) reply {
	e, err := s.drive.stat(ctx, path)
	if err == nil && !e.dir {
		err = refuse("%q is a file", path)
	}
	if err == nil {
		s.dir = path
	}
	return sayOr(err, 250, "now in %s", quoted(path))
}

func (s *session) cdup(context.Context, string) reply {
	s.dir = s.dir.Dir()
	return say(200, "now in %s", quoted(s.dir))
}

func (s *session) mkd(ctx context.Context, path name.Path) reply {
	return sayOr(s.drive.mkdir(ctx, path), 257, "%s is made", quoted(path))
}

func (s *session) rmd(ctx context.Context, path name.Path) reply {
	return sayOr(s.drive.rmdir(ctx, path), 250, "removed")
}

func (s *session) dele(ctx context.Context, path name.Path) reply {
	return sayOr(s.drive.delete(ctx, path), 250, "deleted")
}

func (s *session) rnfr(ctx context.Context, path name.Path) reply {
	_, err := s.drive.stat(ctx, path)
	s.renameFrom = path
	return sayOr(err, 350, "send the new name with RNTO")
}

func (s *session) rnto(ctx context.Context, path name.Path) reply {
	if s.previous != "RNFR" {
		return say(503, "RNFR must come just before RNTO")
	}
	return sayOr(s.drive.rename(ctx, s.renameFrom, path), 250, "renamed")
}
