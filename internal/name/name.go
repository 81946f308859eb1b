// Package name checks the slash-separated paths that name releases and the
// files in them.
package name

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxLen is the most bytes in a path, the release's name included.
const MaxLen = 1024

// Path is a checked path such as "games/client.zip". The empty Path is the
// root: it contains every other, and names the only file of a file release.
type Path string

// Parse checks the name of a release or of a file in one. One leading and one
// trailing slash are dropped.
func Parse(s string) (Path, error) {
	p := Path(strings.TrimSuffix(strings.TrimPrefix(s, "/"), "/"))
	if err := p.Check(); err != nil {
		return "", err
	}
	if p.Within("-") {
		return "", fmt.Errorf("name %q is reserved: Spate's own URLs start with -/", s)
	}
	return p, nil
}

// ParsePrefix is Parse, but also accepts the root, as "" or "/".
func ParsePrefix(s string) (Path, error) {
	if s == "" || s == "/" {
		return "", nil
	}
	return Parse(s)
}

// Check says what is wrong with p as a relative path, if anything.
func (p Path) Check() error {
	s := string(p)
	switch {
	case s == "":
		return errors.New("name is empty")
	case len(s) > MaxLen:
		return fmt.Errorf("name %.40q... has %d bytes; the limit is %d", s, len(s), MaxLen)
	case !utf8.ValidString(s):
		return fmt.Errorf("name %q is not valid UTF-8", s)
	case strings.ContainsFunc(s, unicode.IsControl):
		return fmt.Errorf("name %q contains a control character", s)
	}
	for segment := range strings.SplitSeq(s, "/") {
		switch segment {
		case "":
			return fmt.Errorf("name %q has an empty segment", s)
		case ".", "..":
			return fmt.Errorf("name %q has a %q segment", s, segment)
		}
	}
	return nil
}

// Within reports whether p is dir or lies under it, by whole segments.
func (p Path) Within(dir Path) bool {
	_, ok := p.Rel(dir)
	return ok
}

// Rel returns what follows dir in p, and whether p is within dir.
func (p Path) Rel(dir Path) (Path, bool) {
	switch {
	case dir == "":
		return p, true
	case p == dir:
		return "", true
	case len(p) > len(dir) && p[len(dir)] == '/' && p[:len(dir)] == dir:
		return p[len(dir)+1:], true
	}
	return "", false
}

// Join appends rel to p. Either may be the root.
func (p Path) Join(rel Path) Path {
	if p == "" || rel == "" {
		return p + rel
	}
	return p + "/" + rel
}

// Dir is p without its last segment.
func (p Path) Dir() Path { return p[:max(strings.LastIndexByte(string(p), '/'), 0)] }

// Base is the last segment of p.
func (p Path) Base() Path { return p[strings.LastIndexByte(string(p), '/')+1:] }

// Lineage yields p and then each directory above it, without the root.
func (p Path) Lineage() iter.Seq[Path] {
	return func(yield func(Path) bool) {
		for at := p; at != "" && yield(at); {
			at = at.Dir()
		}
	}
}
