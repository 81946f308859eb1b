//go:build linux

package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"testing"

	"spate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var repository = os.DirFS("../..")

func TestTheCommandsOfEveryPageWork(t *testing.T) {
	t.Parallel()
	files, err := fs.Glob(repository, "docs/*.md")
	harness.Check(t, err)
	for _, file := range append(files, "README.md") {
		if file == deploymentPage { // has a test of its own
			continue
		}
		t.Run(path.Base(file), func(t *testing.T) {
			t.Parallel()
			follow(t, file, readPage(t, file))
		})
	}
}

func readPage(t *testing.T, file string) page {
	text, err := fs.ReadFile(repository, file)
	harness.Check(t, err)
	p, err := parsePage(string(text))
	if err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return p
}

// follow runs a page, and returns its servers as it leaves them.
func follow(t *testing.T, file string, p page) map[string]*server {
	if len(p.blocks) == 0 {
		return nil
	}
	servers := newServers(t, p.servers()...)
	if !p.bare {
		servers[soleServer].must(t, script(t, "cluster.sh"))
	}
	for _, b := range p.blocks {
		servers[b.server].must(t, fmt.Sprintf("# %s:%d\n%s", file, b.line, b.script))
	}
	for _, s := range servers {
		if s.run(`for pid in "${lasting[@]}"; do kill -0 "$pid"; done`) != nil {
			t.Fatalf("%s: a command that is marked to keep running has ended", file)
		}
	}
	return servers
}
