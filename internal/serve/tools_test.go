package serve

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spate/internal/link"
	"spate/internal/serve/servetest"
)

// tool runs a download tool in dir, away from the user's proxies and settings.
func tool(t *testing.T, dir, command string) {
	t.Helper()
	args := strings.Fields(command)
	if _, err := exec.LookPath(args[0]); err != nil && os.Getenv("CI") != "true" {
		t.Skip(args[0] + " is not installed")
	}
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func TestRealToolsDownloadAndResumeThroughTheRedirect(t *testing.T) {
	l, data := servetest.New(t), servetest.Bytes(6<<20)
	l.Publish("a +;'游.bin", files{"": data})
	l.Publish("private", files{"": data}, private)
	path := link.Live("a +;'游.bin")
	signed, _ := sign("private", "private", false, time.Hour)
	for test, c := range map[string]struct {
		command, path, out string
		have               int
		mirrors            bool // the first node lacks the file, so only they can serve it
	}{
		"curl":           {command: "curl -fsSL -C - -o out", path: signed, out: "out", have: 1 << 20},
		"wget":           {command: "wget -c -O out", path: path, out: "out", have: 1 << 20},
		"aria2":          {command: "aria2c -c -k1M -o out", path: signed, out: "out", have: 1 << 20},
		"aria2 links":    {command: "aria2c -k1M -o out", path: path, out: "out", mirrors: true},
		"aria2 metalink": {command: "aria2c -k1M", path: link.Metalink("a +;'游.bin", 0), out: "a +;'游.bin", mirrors: true},
	} {
		t.Run(test, func(t *testing.T) {
			t.Parallel()
			first, second, dir := start(t, l), start(t, l), t.TempDir()
			if c.mirrors {
				first = start(t, servetest.New(t)) // it knows no file
			}
			second.url = strings.Replace(second.url, "127.0.0.1", "localhost", 1) // aria2 tells mirrors by host
			coordinator := start(t, l, chooser(func(Demand) []string { return []string{first.url, second.url} }).use)
			if c.have > 0 {
				check(t, os.WriteFile(filepath.Join(dir, c.out), data[:c.have], 0o600))
			}
			tool(t, dir, c.command+" "+coordinator.url+c.path)
			got, err := os.ReadFile(filepath.Join(dir, c.out))
			check(t, err)
			equal(t, "the same bytes", bytes.Equal(got, data), true)
			equal(t, "bytes from the coordinator", coordinator.Stats().Sent, 0)
		})
	}
}
