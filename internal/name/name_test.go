package name

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	_ "spate/internal/seeded"
)

func TestParseAcceptsAwkwardNames(t *testing.T) {
	for _, s := range []string{"a b/c+d%20#?;'\"", "游戏/客户端.zip", "-a/-", "...", "a/.b", strings.Repeat("n", MaxLen)} {
		for _, spelt := range []string{s, "/" + s, s + "/"} {
			if got, err := Parse(spelt); err != nil || got != Path(s) {
				t.Errorf("Parse(%q) = %q, %v", spelt, got, err)
			}
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for s, want := range map[string]string{
		"": "empty", "/": "empty", "a//b": "empty segment", "a/../b": `".."`, "./a": `"."`,
		"a\x00": "control", "a\u0085": "control", "a\xff": "UTF-8", "-": "reserved", "/-/v/1": "reserved",
		strings.Repeat("n", MaxLen+1): "the limit is 1024",
	} {
		if _, err := Parse(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) fails with %v, want %q", s, err, want)
		}
	}
}

func TestOnlyAPrefixMayBeTheRoot(t *testing.T) {
	for s, ok := range map[string]bool{"": true, "/": true, "..": false} {
		if p, err := ParsePrefix(s); p != "" || (err == nil) != ok {
			t.Errorf("ParsePrefix(%q) = %q, %v", s, p, err)
		}
	}
}

func TestPathsActLikeListsOfSegments(t *testing.T) {
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "a.b", "b"}), 0, 4)
	join := func(s []string) Path { return Path(strings.Join(s, "/")) }
	rapid.Check(t, func(t *rapid.T) {
		a, b := segments.Draw(t, "path"), segments.Draw(t, "dir")
		p, dir := join(a), join(b)
		within := len(b) <= len(a) && slices.Equal(a[:len(b)], b)
		if rel, ok := p.Rel(dir); ok != within || p.Within(dir) != within || ok && dir.Join(rel) != p {
			t.Fatalf("%q.Rel(%q) = %q, %v", p, dir, rel, ok)
		}
		var lineage []Path
		for n := len(a); n > 0; n-- {
			lineage = append(lineage, join(a[:n]))
		}
		if got := slices.Collect(p.Lineage()); !slices.Equal(got, lineage) || p.Dir().Join(p.Base()) != p {
			t.Fatalf("%q has lineage %q, directory %q and base %q", p, got, p.Dir(), p.Base())
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, s := range []string{"games/client.zip", "/a/", "a/../b", "-/v", "名\n"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		p, err := Parse(s)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("the error %q has a control character", err)
			}
			return
		}
		got := string(p)
		if again, err := Parse(got); err != nil || again != p || !fs.ValidPath(got) || path.Clean("/"+got) != "/"+got || len(got) > MaxLen {
			t.Fatalf("%q was accepted as %q", s, p)
		}
	})
}
