//go:build linux

package fault

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"spate/e2e/harness"
)

var safeguardsFlag = flag.Bool("safeguards", false, "take out each safeguard, and expect its test to fail")

// edit replaces text that occurs once in a file of the module.
type edit struct{ file, old, new string }

// safeguard is some of the product's code, and the check that depends on it.
type safeguard struct {
	name    string
	edits   []edit   // take it out
	test    []string // arguments of `go test`
	failure string   // a pattern for what the test must then say
}

// TestSafeguards shows that the checks can fail. The edits reach the compiler
// as an overlay, so the sources stay as they are. Without -safeguards it checks
// only that they still apply.
func TestSafeguards(t *testing.T) {
	root, err := harness.ModuleRoot()
	harness.Check(t, err)
	for _, s := range safeguards {
		t.Run(s.name, func(t *testing.T) {
			overlay := writeOverlay(t, root, s.edits)
			if !*safeguardsFlag {
				return
			}
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), "go", append([]string{"test", "-C", root, "-count=1", "-vet=off", "-failfast"}, s.test...)...)
			// Through GOFLAGS, the overlay also reaches the harness's build.
			cmd.Env = append(os.Environ(), "GOFLAGS=-ldflags=-w -overlay="+overlay, "SPATE_BINARY=", "CI=true")
			out, err := cmd.CombinedOutput()
			said := regexp.MustCompile(".*(" + s.failure + ").*").Find(out)
			if err == nil || said == nil {
				t.Fatalf("without it, the test did not fail with %q: %v\n%.6000s", s.failure, err, out)
			}
			t.Logf("%.200s", bytes.TrimSpace(said))
		})
	}
}

func writeOverlay(t *testing.T, root string, edits []edit) string {
	dir := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for i, e := range edits {
		path := filepath.Join(root, e.file)
		source, err := os.ReadFile(cmp.Or(overlay.Replace[path], path))
		harness.Check(t, err)
		if n := strings.Count(string(source), e.old); n != 1 {
			t.Fatalf("%s has %q %d times: bring safeguards_test.go up to date", e.file, e.old, n)
		}
		overlay.Replace[path] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		harness.Check(t, os.WriteFile(overlay.Replace[path], []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600))
	}
	encoded, err := json.Marshal(overlay)
	path := filepath.Join(dir, "overlay.json")
	harness.Check(t, errors.Join(err, os.WriteFile(path, encoded, 0o600)))
	return path
}
