package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"spate/internal/cluster"
)

func TestOneDaemonAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	for range 2 {
		d, err := Open(path, cluster.Node)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(d.Path("data"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(path, cluster.Node); !errors.Is(err, errLocked) {
			t.Errorf("a second Open: %v", err)
		}
		if err := d.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is not private: %v, %v", info, err)
	}
	if _, err := Open(path, cluster.Coordinator); err == nil {
		t.Error("the other role was let in")
	}
}

func TestWhatADirectoryMayHold(t *testing.T) {
	for _, c := range []struct{ file, content, refusal string }{
		{"lost+found", "", ""},
		{".tmp-123", "{", ""},
		{"thesis.tex", "", `holds "thesis.tex"`},
		{stampFile, `{"version":2,"role":["new"]}`, "newer spate"},
		{stampFile, `{"version":1,"role":"coordinator"}`, "belongs to a coordinator, not a node"},
		{stampFile, `{"vers`, "damaged"},
	} {
		path := t.TempDir()
		if err := os.WriteFile(filepath.Join(path, c.file), []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		d, err := Open(path, cluster.Node)
		if err == nil {
			d.Close()
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
		if entries, _ := os.ReadDir(path); err != nil && len(entries) != 1 {
			t.Errorf("%+v: the refusal left %v", c, entries)
		}
	}
}

func TestSpace(t *testing.T) {
	dir := t.TempDir()
	if free, total, err := Space(dir); err != nil || free <= 0 || free > total {
		t.Errorf("Space = %d, %d, %v", free, total, err)
	}
	if _, _, err := Space(filepath.Join(dir, "missing")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing path: %v", err)
	}
}
