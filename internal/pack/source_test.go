package pack_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spate/internal/manifest"
	"spate/internal/name"
	"spate/internal/pack"
	"spate/internal/pack/packtest"
)

type tree map[name.Path][]byte

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeTree(t testing.TB, files tree) string {
	dir := t.TempDir()
	for path, data := range files {
		must(t, os.MkdirAll(filepath.Join(dir, string(path.Dir())), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, string(path)), data, 0o644))
	}
	return dir
}

func source(t testing.TB, path string) pack.Source {
	t.Helper()
	src, err := pack.Path(path)
	must(t, err)
	return src
}

func TestATreeIsPackedTogetherAndSurvivesRenaming(t *testing.T) {
	files := tree{"a/b": []byte("x"), "a.txt": []byte("y"), "a0": nil, "big": packtest.Random(1, 3*mib), "名 +%#?": []byte("z")}
	for i := range 600 {
		files[name.Path(fmt.Sprintf("d%d/%d", i%7, i))] = fmt.Appendf(nil, "file %d", i)
	}
	dir := writeTree(t, files)
	must(t, os.Chmod(dir+"/big", 0o755))
	must(t, os.Mkdir(dir+"/empty", 0o755))
	must(t, os.Symlink("../big", dir+"/a/link"))
	must(t, os.Symlink(dir+"/a/link", dir+"/z"))
	files["a/link"], files["z"] = files["big"], files["big"]
	root := t.TempDir() + "/root"
	must(t, os.Symlink(dir, root))

	var c packtest.Chunks
	src := source(t, root)
	m, fresh, err := c.Put(t.Context(), src, nil)
	must(t, err)
	if !src.IsTree() || src.Size() != m.Size() || len(m.Files) != len(files) || len(m.Chunks) != 1 || fresh != m.Size()-6*mib {
		t.Fatalf("%d files in %d chunks, %d of %d bytes new", len(m.Files), len(m.Chunks), fresh, m.Size())
	}
	for _, f := range m.Files {
		if got, err := c.Read(m, &f); err != nil || !bytes.Equal(got, files[f.Path]) || f.Executable != (f.Size == 3*mib) {
			t.Errorf("%s does not read back: %v", f.Path, err)
		}
	}
	must(t, os.Rename(dir+"/d3", dir+"/moved"))
	if _, fresh, err := c.Put(t.Context(), source(t, root), m.Chunks); err != nil || fresh != 0 {
		t.Errorf("after a rename, %d bytes are new: %v", fresh, err)
	}
}

func TestWhatCannotBePublishedIsNamed(t *testing.T) {
	outside := writeTree(t, tree{"secret": nil}) + "/secret"
	for want, spoil := range map[string]func() error{
		"bad leads out of the tree":   func() error { return os.Symlink(outside, "bad") },
		"bad is broken":               func() error { return os.Symlink("nowhere", "bad") },
		"loop is broken":              func() error { return os.Symlink("loop", "loop") },
		"bad does not lead to a file": func() error { return os.Symlink("d", "bad") },
		"has no files":                func() error { return os.Remove("d/f") },
		"control character":           func() error { return os.WriteFile("a\nb", nil, 0o644) },
		"f is larger than the limit":  func() error { return os.Truncate("d/f", manifest.MaxFileSize+1) },
		"bad is a special file": func() error {
			l, err := net.ListenUnix("unix", &net.UnixAddr{Name: "bad"})
			if err != nil {
				return err
			}
			l.SetUnlinkOnClose(false)
			return l.Close()
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Chdir(writeTree(t, tree{"d/f": nil}))
			must(t, spoil())
			if _, err := pack.Path("."); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestEveryNameMustFit(t *testing.T) {
	src := source(t, writeTree(t, tree{"a": nil, "dir/file": nil}))
	longest := name.Path(strings.Repeat("n", name.MaxLen-len("/dir/file")))
	must(t, src.Fits(longest))
	if err := src.Fits(longest + "n"); err == nil {
		t.Error("a name of one byte too many fits")
	}
	if err := pack.Stream(nil, manifest.MaxFileSize+1).Fits("n"); err == nil {
		t.Error("a stream of one byte too many fits")
	}
}

func TestADeviceIsAStream(t *testing.T) {
	src := source(t, os.DevNull)
	if m, _, err := new(packtest.Chunks).Put(t.Context(), src, nil); err != nil || src.Size() != -1 || m.IsTree() || m.Size() != 0 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestASourceThatChangesFailsThePut(t *testing.T) {
	then := time.Unix(1e9, 0)
	for how, change := range map[string]func() error{
		"grows":     func() error { return os.Truncate("f", 9) },
		"shrinks":   func() error { return os.Truncate("f", 1) },
		"vanishes":  func() error { return os.Remove("f") },
		"appears":   func() error { return os.WriteFile("f2", nil, 0o644) },
		"is edited": func() error { return os.WriteFile("f", []byte("new"), 0o644) },
		"is replaced": func() error {
			return errors.Join(os.WriteFile("t", []byte("new"), 0o644), os.Chtimes("t", then, then), os.Rename("t", "f"))
		},
	} {
		for _, when := range []string{"before it is read", "after it was read"} {
			t.Run(how+" "+when, func(t *testing.T) {
				t.Chdir(writeTree(t, tree{"f": []byte("old"), "z": []byte("last")}))
				must(t, os.Chtimes("f", then, then))
				src, sink := source(t, "."), &discard{}
				if strings.HasPrefix(when, "before") {
					must(t, change())
				} else {
					sink.onProgress = func() { _ = change() }
				}
				if _, err := pack.Pack(t.Context(), src, sink); !errors.Is(err, pack.ErrChanged) || !strings.HasPrefix(err.Error(), "./f") {
					t.Errorf("got %v", err)
				}
			})
		}
	}
}
