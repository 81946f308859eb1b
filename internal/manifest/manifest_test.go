package manifest

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"spate/internal/chunk"
	"spate/internal/name"
	_ "spate/internal/seeded"
	"spate/proto/pb"
)

// Every manifest here points into these chunks, in which no byte occurs twice.
var (
	texts = []string{"abcdef", "ghi", "jklmnop"}
	refs  = []chunk.Ref{chunk.Sum([]byte(texts[0])), chunk.Sum([]byte(texts[1])), chunk.Sum([]byte(texts[2]))}
)

// model is the naive twin of a manifest: the text of each file.
type model map[name.Path]string

func (files model) build() *Manifest {
	var b Builder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f := File{Path: path, Size: int64(len(files[path])), SHA256: sha256.Sum256([]byte(files[path]))}
		for _, r := range files[path] {
			i := slices.IndexFunc(texts, func(s string) bool { return strings.ContainsRune(s, r) })
			f.Extents = append(f.Extents, Extent{uint32(i), uint32(strings.IndexRune(texts[i], r)), 1})
		}
		b.Add(f, refs)
	}
	return b.Manifest()
}

func read(m *Manifest) model {
	files := model{}
	for _, f := range m.Files {
		files[f.Path] = ""
		for _, e := range f.Extents {
			files[f.Path] += texts[slices.Index(refs, m.Chunks[e.Chunk])][e.Offset:][:e.Length]
		}
	}
	return files
}

// under lists the paths within dir.
func (files model) under(dir name.Path) []name.Path {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(p name.Path) bool { return !p.Within(dir) })
}

// above reports whether a directory of path is a file.
func (files model) above(path name.Path) bool {
	return slices.ContainsFunc(files.under(""), func(p name.Path) bool { return p != path && path.Within(p) })
}

var (
	// These segments sort on both sides of "a/".
	paths = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.", "a0", "b"}), 1, 3),
		func(s []string) name.Path { return name.Path(strings.Join(s, "/")) })
	contents = rapid.StringMatching(`(abc|def|ghi|k|l){0,3}`)
	trees    = rapid.Custom(func(t *rapid.T) model {
		files := model{}
		for _, path := range rapid.SliceOfN(paths, 1, 8).Draw(t, "paths") {
			if len(files.under(path)) == 0 && !files.above(path) {
				files[path] = contents.Draw(t, "text")
			}
		}
		return files
	})
	versions = rapid.OneOf(trees, rapid.Map(contents, func(s string) model { return model{"": s} }))
)

func TestAManifestReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := versions.Draw(t, "files")
		m := files.build()
		m.Files[0].Executable = rapid.Bool().Draw(t, "executable")
		encoded, err := m.Encode()
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode(encoded)
		if err != nil || !maps.Equal(read(got), files) || !reflect.DeepEqual(got.Files, m.Files) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestExtentsThatTouchAreJoined(t *testing.T) {
	if got := (model{"": "ghiabcef"}).build().Files[0].Extents; !slices.Equal(got, []Extent{{0, 0, 3}, {1, 0, 3}, {1, 4, 2}}) {
		t.Errorf("got %v", got)
	}
}

func TestFindAndUnderAgreeWithASearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files, path := trees.Draw(t, "files"), paths.Draw(t, "path")
		m := files.build()
		var got []name.Path
		for _, f := range m.Under(path) {
			got = append(got, f.Path)
		}
		if _, ok := files[path]; ok != (m.Find(path) != nil) || !slices.Equal(got, files.under(path)) {
			t.Fatalf("found %v, and %q under it", m.Find(path), got)
		}
	})
}

func TestGraftReplacesExactlyOnePath(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files, at, sub := trees.Draw(t, "files"), paths.Draw(t, "at"), versions.Draw(t, "sub")
		got, err := files.build().Graft(at, sub.build())
		_, isFile := files[at]
		_, addsFile := sub[""]
		if refused := files.above(at) || addsFile && !isFile && len(files.under(at)) > 0; refused != (err != nil) {
			t.Fatalf("got %v", err)
		} else if refused {
			return
		}
		want := maps.Clone(files)
		maps.DeleteFunc(want, func(p name.Path, _ string) bool { return p.Within(at) })
		for p, text := range sub {
			want[at.Join(p)] = text
		}
		if err := got.Check(); err != nil || !maps.Equal(read(got), want) {
			t.Fatalf("got %q, want %q: %v", read(got), want, err)
		}
	})
}

func TestCompareAndDigestSeeEveryDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, now := versions.Draw(t, "old"), versions.Draw(t, "now")
		var want Difference
		for _, p := range now.under("") {
			if was, ok := old[p]; !ok {
				want.Added = append(want.Added, p)
			} else if was != now[p] {
				want.Changed = append(want.Changed, p)
			} else {
				want.Unchanged++
			}
		}
		for _, p := range old.under("") {
			if _, ok := now[p]; !ok {
				want.Removed = append(want.Removed, p)
			}
		}
		if got := now.build().Compare(old.build()); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if same := now.build().Digest() == old.build().Digest(); same != maps.Equal(old, now) {
			t.Fatalf("digests are the same: %v", same)
		}
	})
}

func TestATreesDigestIsThatOfItsListing(t *testing.T) {
	listing := fmt.Sprintf("%x  a\n%x  b/c\n", sha256.Sum256([]byte("abc")), sha256.Sum256(nil))
	if got := (model{"a": "abc", "b/c": ""}).build().Digest(); got != sha256.Sum256([]byte(listing)) {
		t.Errorf("got %s", got)
	}
}

func sample(t testing.TB) []byte {
	encoded, err := model{"a": "abc", "b": "ghi"}.build().Encode()
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestABadManifestIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*pb.Manifest){
		"format 2":                    func(m *pb.Manifest) { m.Format++ },
		"no files":                    func(m *pb.Manifest) { *m = pb.Manifest{Format: format} },
		"differ in length":            func(m *pb.Manifest) { m.Digests = m.Digests[1:] },
		"too few extents":             func(m *pb.Manifest) { m.ExtentCounts[1] = 1<<32 - 1 },
		"too many extents":            func(m *pb.Manifest) { m.ExtentCounts[1] = 0 },
		`".." segment`:                func(m *pb.Manifest) { m.Paths[0] = "../a" },
		"name is empty":               func(m *pb.Manifest) { m.Paths[0] = "" },
		"listed twice":                func(m *pb.Manifest) { m.Paths[1] = "a" },
		"both a file and a directory": func(m *pb.Manifest) { m.Paths[1] = "a/b/c" },
		"unlisted or out of order":    func(m *pb.Manifest) { m.Extents[3] = 2 },
		"outside its chunk":           func(m *pb.Manifest) { m.Extents[1] = 1<<32 - 1 },
		"one that no file uses":       func(m *pb.Manifest) { m.Extents[3] = 0 },
		"a chunk twice":               func(m *pb.Manifest) { m.Chunks = chunk.EncodeRefs(refs[0], refs[0]) },
	} {
		var m pb.Manifest
		if err := proto.Unmarshal(sample(t), &m); err != nil {
			t.Fatal(err)
		}
		spoil(&m)
		encoded, _ := proto.Marshal(&m)
		if _, err := Decode(encoded); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := Decode(b)
		if err != nil {
			return
		}
		for i, f := range m.Files {
			if m.Find(f.Path) != &m.Files[i] {
				t.Fatalf("%q cannot be found", f.Path)
			}
			for _, e := range f.Extents {
				if int64(e.Offset)+int64(e.Length) > int64(m.Chunks[e.Chunk].Size) {
					t.Fatalf("%v is outside its chunk", e)
				}
			}
		}
		encoded, _ := m.Encode()
		if again, err := Decode(encoded); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
