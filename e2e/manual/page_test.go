package manual

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// soleServer runs the blocks that name none.
const soleServer = "server"

type page struct {
	blocks []block
	bare   bool // it starts its own cluster
}

type block struct {
	line           int
	server, script string
}

// A mark changes the commands of the next block that start with prefix.
type mark struct {
	prefix  string
	rewrite func(command string) string
}

var (
	fenceOrComment = regexp.MustCompile("(?ms)^[ \t]*(?:```(\\w*)[^\n]*\n(.*?)^[ \t]*```|<!--\\s*(.*?)\\s*-->)")
	notRun         = regexp.MustCompile(`^not run(?: "(.+?)")?:\s+\S`)
	keepsRunning   = regexp.MustCompile(`^keeps running "(.+)"$`)
	onServer       = regexp.MustCompile(`^\s*# on ([a-z][a-z0-9]*)\n`)
	wholeCommand   = regexp.MustCompile(`(?:\\\n|.)+`)
	likeACommand   = regexp.MustCompile(`(?m)^\s*(?:\$ )?(?:spate|curl|go|docker|sudo) `)
)

func leaveOut(string) string { return "" }

// inBackground gives a wrong command a moment in which to end.
func inBackground(command string) string {
	return "{ " + command + "\n} & lasting+=($!); sleep 0.5"
}

func parsePage(text string) (p page, err error) {
	var marks []mark
	for _, at := range fenceOrComment.FindAllStringSubmatchIndex(text, -1) {
		part := func(n int) string { return text[max(at[2*n], 0):max(at[2*n+1], 0)] }
		line, language, script, comment := 1+strings.Count(text[:at[0]], "\n"), part(1), part(2), part(3)
		switch {
		case language == "sh":
			if script, err = applyMarks(script, marks); err != nil {
				return p, fmt.Errorf("line %d: %w", line, err)
			}
			p.add(line, script)
			marks = nil
		case language != "text" && likeACommand.MatchString(script):
			return p, fmt.Errorf("line %d: fence commands as sh, or as text if they only show a form", line)
		case comment == "":
		case comment == "no cluster":
			p.bare = true
		case strings.HasPrefix(comment, "run:"):
			p.add(line, strings.TrimPrefix(comment, "run:"))
		case notRun.MatchString(comment):
			marks = append(marks, mark{notRun.FindStringSubmatch(comment)[1], leaveOut})
		case keepsRunning.MatchString(comment):
			marks = append(marks, mark{keepsRunning.FindStringSubmatch(comment)[1], inBackground})
		default:
			return p, fmt.Errorf("line %d: %q is none of the marks in e2e/manual/doc.go", line, comment)
		}
	}
	if len(marks) > 0 {
		return p, fmt.Errorf("the last mark has no sh block after it")
	}
	return p, nil
}

func applyMarks(script string, marks []mark) (string, error) {
	for _, m := range marks {
		used := false
		script = wholeCommand.ReplaceAllStringFunc(script, func(command string) string {
			if !strings.HasPrefix(strings.TrimSpace(command), m.prefix) {
				return command
			}
			used = true
			return m.rewrite(command)
		})
		if !used {
			return "", fmt.Errorf("no command starts with %q, as its mark says", m.prefix)
		}
	}
	return script, nil
}

func (p *page) add(line int, script string) {
	b := block{line, soleServer, strings.TrimSpace(script)}
	if on := onServer.FindStringSubmatch(script); on != nil {
		b.server, p.bare = on[1], true
	}
	if b.script != "" {
		p.blocks = append(p.blocks, b)
	}
}

func (p page) servers() (names []string) {
	for _, b := range p.blocks {
		if !slices.Contains(names, b.server) {
			names = append(names, b.server)
		}
	}
	return names
}

func TestMarksDecideWhatIsRun(t *testing.T) {
	got, err := parsePage(strings.ReplaceAll(`~~~sh
first
~~~
<!-- not run: slow -->
~~~sh
never
~~~
~~~text
spate put SRC
~~~
<!-- not run "go test": itself -->
<!-- keeps running "spate dev" -->
1. In a list:
   ~~~sh
   go test \
     ./...
   spate dev # a cluster
   ~~~
<!-- run:
# on c2
hidden --flag
-->`, "~", "`"))
	want := page{bare: true, blocks: []block{
		{1, soleServer, "first"},
		{14, soleServer, inBackground("   spate dev # a cluster")},
		{19, "c2", "# on c2\nhidden --flag"},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestNoCommandEscapesByMistake(t *testing.T) {
	for _, text := range []string{
		"```\nspate ls\n```",
		"```bash\nspate ls\n```",
		"<!-- not run -->\n```sh\nspate ls\n```",
		"<!-- not run \"go test\": itself -->\n```sh\nspate ls\n```",
		"```sh\nspate ls\n```\n<!-- not run: misplaced -->",
	} {
		if _, err := parsePage(text); err == nil {
			t.Errorf("accepted:\n%s", text)
		}
	}
}
