package screen

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"pgregory.net/rapid"

	_ "spate/internal/seeded"
)

func TestNamesStayText(t *testing.T) {
	if got := Printable("a\x1b[2J\n\u009b\u202e客户端"); got != `a\x1b[2J\n\u009b\u202e客户端` {
		t.Errorf("got %s", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		if got := Printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text"))); strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("got %q", got)
		}
	})
}

func TestTableAlignsWideCharacters(t *testing.T) {
	table := NewTable("NAME", ">SIZE", "NOTE")
	table.Add("客户端", "1", "")
	table.Add("a", "12345", "x")
	want := []string{"NAME     SIZE  NOTE", "客户端      1", "a       12345  x"}
	if got := table.Lines(); !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestFramesFitTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width, height := rapid.IntRange(1, 120).Draw(t, "width"), rapid.IntRange(2, 10).Draw(t, "height")
		lines := frame(rapid.SliceOf(rapid.Make[Bar]()).Draw(t, "bars"), width, height)
		if len(lines) >= height || slices.ContainsFunc(lines, func(line string) bool { return columns(line) >= width }) {
			t.Errorf("got %q", lines)
		}
	})
}

func TestWithoutATerminalLinesAreFewAndPlain(t *testing.T) {
	for took, lines := range map[time.Duration]int{time.Second: 0, 61 * time.Second: 5} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			m := StartMeter(&out, func() []Bar { return []Bar{{"upload", 512, 1024, ""}, {"idc1", 10, -1, "0/2 nodes"}} })
			time.Sleep(took)
			m.Stop()
			if want := strings.Repeat("upload 50% of 1.0 KiB; idc1 10 B (0/2 nodes)\n", lines); out.String() != want {
				t.Errorf("after %s: %q", took, out.String())
			}
		})
	}
}
