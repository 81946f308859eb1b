package e2e

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// layers gives each top directory its height. Code may import its own directory
// and lower ones, so node and coordinator never import each other.
var layers = map[string]int{
	"e2e":         7,
	"cmd":         6,
	"coordinator": 5,
	"node":        5,
	"scheduler":   4,
	"iplib":       3,
	"internal":    2,
	"proto":       1,
}

func TestImportsPointDownward(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("..", path), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		from, _, _ := strings.Cut(path, "/")
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			within, ours := strings.CutPrefix(imported, "spate/")
			if !ours {
				continue
			}
			checked++
			if to, _, _ := strings.Cut(within, "/"); to != from && (layers[to] == 0 || layers[to] >= layers[from]) {
				t.Errorf("%s imports %s, which is not in a layer below it", path, imported)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
