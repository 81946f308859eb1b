//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"spate/e2e/harness"
)

// tool is a run of another program, with none of the user's settings or proxies.
type tool struct {
	*harness.Process
	output *bytes.Buffer
}

func (s site) spawn(dir, program string, args ...string) tool {
	s.t.Helper()
	cmd := exec.Command(harness.Need(s.t, program), args...)
	output := &bytes.Buffer{}
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "HOME=" + dir, "APT_CONFIG=" + filepath.Join(dir, "apt.conf")}
	p, err := harness.Spawn(cmd)
	s.check(err)
	s.t.Cleanup(p.Kill)
	return tool{p, output}
}

// exec runs a program that must succeed, and returns its output.
func (s site) exec(dir, program string, args ...string) string {
	s.t.Helper()
	run := s.spawn(dir, program, args...)
	defer time.AfterFunc(harness.Patience, run.Kill).Stop()
	if err := run.Wait(); err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, run.output)
	}
	return run.output.String()
}

var aria2Flags = []string{"--no-conf", "--enable-dht=false", "--file-allocation=none", "--disk-cache=0", "--max-tries=1"}

func TestToolsResumeOnAnotherNodeAfterTheirsIsKilled(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	data := random("tools", 6*chunkSize)
	source := s.file(data)
	doomed, survivor := s.Nodes()[0], s.Nodes()[1]

	for _, c := range []struct {
		program string
		flags   []string
		slowly  string
	}{
		{"curl", []string{"-q", "-fsSL", "-C", "-", "-o", "out"}, "--limit-rate"},
		{"wget", []string{"--no-config", "-nv", "--tries=1", "-c", "-O", "out"}, "--limit-rate"},
		{"aria2c", slices.Concat(aria2Flags, []string{"-c", "-o", "out"}), "--max-download-limit"},
	} {
		s.step(c.program, func(s site) {
			harness.Need(s.t, c.program)
			dir, name := s.t.TempDir(), "tools/"+c.program
			out, args := filepath.Join(dir, "out"), append(c.flags, s.URL(name))
			s.put(source, name)

			s.run("member", "drain", survivor.Name)
			s.eventually(func() error { return s.sendsOnlyTo(s.Nodes()[:1], s.URL(name)) })
			first := s.spawn(dir, c.program, append(args, c.slowly, "4M")...)
			s.eventually(hasAtLeast(out, 2*mib))
			doomed.Kill()
			if first.Wait() == nil {
				s.t.Fatalf("the download ended before its node was killed:\n%s", first.output)
			}
			lacking := int64(len(data)) - s.stat(out).Size()

			s.run("member", "undrain", survivor.Name)
			s.eventually(func() error { return s.sendsOnlyTo(s.Nodes()[1:], s.URL(name)) })
			s.exec(dir, c.program, args...)
			s.check(fileHolds(out, data))
			s.eventually(func() error {
				if sent := s.release(name).ByNode.of(survivor.Name).Bytes; sent < lacking || sent >= int64(len(data)) {
					return fmt.Errorf("%d bytes were lacking, and the second node sent %d", lacking, sent)
				}
				return nil
			})
			s.check(doomed.Start(s.t.Context()))
			s.settle()
		})
	}
}

func TestAria2PullsFromSeveralNodesAndVerifies(t *testing.T) {
	s := shared(t)
	harness.Need(t, "aria2c")
	data := random("aria2", 2*chunkSize)
	for name, url := range map[string]string{"aria2/link.bin": s.URL("aria2/link.bin"), "aria2/meta.bin": s.URL("-/metalink/aria2/meta.bin")} {
		s.putFile(data, name)
		dir := t.TempDir()
		output := s.exec(dir, "aria2c", append(aria2Flags, "--min-split-size=1M", "--max-download-limit=16M", url)...)
		s.mentions(output, "Verification finished successfully")
		s.check(fileHolds(filepath.Join(dir, path.Base(name)), data))
		s.eventually(func() error {
			if nodes := s.release(name).ByNode; len(nodes) < 2 {
				return fmt.Errorf("%s came from %v", url, nodes)
			}
			return nil
		})
	}
}

func TestAptUsesAPublishedRepository(t *testing.T) {
	s := shared(t)
	harness.Need(t, "apt-get")
	const deb = "pool/spate-demo_1.0+b1~rc_all.deb"
	const control = "Package: spate-demo\nVersion: 1.0+b1~rc\nArchitecture: all\nDescription: a test\n"
	data := random("deb", mib) // apt checks a package's hash, but downloads it unread
	packages := fmt.Appendf(nil, "%sFilename: %s\nSize: %d\nSHA256: %s\n", control, deb, len(data), digest(data))
	release := fmt.Appendf(nil, "Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n %s %d Packages\n", digest(packages), len(packages))
	s.put(s.dir(tree{deb: data, "Packages": packages, "Release": release}), "apt/repo")

	// With Dir moved, apt reads none of the machine's sources, settings or state.
	root := s.dir(tree{"etc/apt/sources.list": []byte("deb [trusted=yes] " + s.URL("apt/repo") + " ./\n"), "status": nil})
	s.write(filepath.Join(root, "apt.conf"), fmt.Appendf(nil, "Dir %q;\nDir::State::status %q;\nAPT::Sandbox::User \"\";\n", root, filepath.Join(root, "status")))
	for _, dir := range []string{"var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
		s.check(os.MkdirAll(filepath.Join(root, dir), 0o755))
	}

	s.exec(root, "apt-get", "update", "--error-on=any")
	s.exec(root, "apt-get", "download", "spate-demo")
	s.check(fileHolds(filepath.Join(root, path.Base(deb)), data))
}

func TestChromiumDownloadsThroughTheRedirect(t *testing.T) {
	s := shared(t)
	harness.Need(t, "chromium")
	data := random("chromium", chunkSize+1)
	s.putFile(data, "browser/安装包 1.zip")

	home := t.TempDir()
	downloads := filepath.Join(home, "downloads")
	s.write(filepath.Join(home, "profile/Default/Preferences"), fmt.Appendf(nil, `{"download": {"default_directory": %q}}`, downloads))
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*", "--user-data-dir=" + filepath.Join(home, "profile"),
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	browser := s.spawn(home, "chromium", append(flags, s.URL("browser/安装包 1.zip"))...)
	err := harness.Until(t.Context(), func() error { return fileHolds(filepath.Join(downloads, "安装包 1.zip"), data) })
	if stopped := browser.Stop(); err != nil {
		t.Fatalf("%v\nchromium (%v) said:\n%s", err, stopped, browser.output)
	}
}
