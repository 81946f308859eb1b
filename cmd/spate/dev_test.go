package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"spate/internal/daemon"
)

// follow runs a lasting command until it prints a line that contains marker.
func follow(t *testing.T, command, marker string) (output string, stop func()) {
	t.Helper()
	r, w := io.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer w.Close()
		if code := (&app{stdout: w, stderr: w}).run(ctx, strings.Fields(command)); code != exitOK {
			t.Errorf("spate %s: exit %d", command, code)
		}
	})
	stop = func() { cancel(); _, _ = io.Copy(io.Discard, r); running.Wait() }
	t.Cleanup(stop)
	for lines := bufio.NewScanner(r); lines.Scan(); {
		if output += lines.Text() + "\n"; strings.Contains(output, marker) {
			running.Go(func() { _, _ = io.Copy(io.Discard, r) })
			return output, stop
		}
	}
	t.Fatalf("spate %s ended:\n%s", command, output)
	return
}

// startDev publishes the file "hello" on a cluster that avoids the usual ports.
func startDev(t *testing.T, flags string) (output string, stop func()) {
	t.Helper()
	usual := coordinatorPorts
	coordinatorPorts = daemon.Addresses{}
	defer func() { coordinatorPorts = usual }()
	writeFile(t, "hello", "hello")
	return follow(t, "dev hello --idcs 2 --nodes 1 "+flags, "/#token=spate1_")
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q, %v", path, got, err)
	}
}

func TestDevKeepsItsURLsAndCleansUp(t *testing.T) {
	isolate(t)
	output, stop := startDev(t, "--data cluster")
	url := decode[[]entryJSON](t, "ls")[0].URL
	if !strings.Contains(output, url) {
		t.Errorf("dev does not print %s:\n%s", url, output)
	}
	stop()
	if _, err := devFile.load(); err == nil {
		t.Error("dev left its token behind")
	}
	startDev(t, "--data cluster")
	expect(t, exitOK, "get "+url+" copy", "Saved hello")
	holds(t, "copy", "hello")
}

func TestAPublishersDay(t *testing.T) {
	isolate(t)
	startDev(t, "")
	writeFile(t, "build/a", "one")
	writeFile(t, "build/sub/b", "two")
	expect(t, exitOK, "put build games/patch", "Published games/patch version 1 (2 files", "/-/v/1/games/patch/", "/-/manifest/games/patch", "idc2")

	writeFile(t, "build/a", "three")
	if out := expect(t, exitOK, "put build games/patch --stage", "spate promote games/patch 2"); strings.Contains(out, "http") {
		t.Errorf("a staged version has a URL:\n%s", out)
	}
	expect(t, exitOK, "status games/patch --wait", "version 2: staged, spread", "version 1: live, spread")
	expect(t, exitOK, "put build games/patch --dry-run", "~ a\n", "into idc1")
	expect(t, exitOK, "get games/patch --version 2")
	holds(t, "patch/a", "three")
	expect(t, exitOK, "promote games/patch --at 1h", "goes live at")
	expect(t, exitOK, "promote games/patch", "version 2 is live")
	expect(t, exitOK, "rollback games/patch", "version 1 is live")
	if got := decode[gotJSON](t, "get games/patch"); got.Version != 1 || got.Skipped != 1 || got.Fetched != 3 {
		t.Errorf("got %+v", got)
	}
	if states := each(decode[[]versionJSON](t, "versions games/patch"), func(v versionJSON) string { return v.State }); !slices.Equal(states, []string{"retired", "live"}) {
		t.Errorf("states are %q", states)
	}
	expect(t, exitOK, "ls games/patch", "games/patch/sub/b")

	writeFile(t, "tiny/a", "1")
	expect(t, exitRefused, "put tiny games/patch", "stays staged", "spate promote games/patch 3")

	if _, stderr, code := invoke(t, "secret", "put", "-", "beta/key", "--private"); code != exitOK {
		t.Fatal(stderr)
	}
	expect(t, exitOK, "get "+expect(t, exitOK, "sign beta/key"))
	holds(t, "key", "secret")
	expect(t, exitOK, "put hello beta/key --public --stage", "until this version goes live")
	if _, stderr, code := invoke(t, "", "put", "hello", ""); code != exitUsage {
		t.Errorf("an empty DEST gives exit %d: %s", code, stderr)
	}
	expect(t, exitNotFound, "rm beta", "a folder of separate ones")
	expect(t, exitOK, "rm beta/key", "spate rollback beta/key")
	expect(t, exitNotFound, "get beta/key")
	follow(t, "watch --since 0", `"kind":"remove"`)
}

func TestAnOperatorsDay(t *testing.T) {
	isolate(t)
	startDev(t, "")
	expect(t, exitOK, "status --wait", "2 of 2 up in 2 IDCs", "led by coordinator")
	expect(t, exitOK, "member drain idc1-node1")
	expect(t, exitOK, "member ls", "draining", "unicom")
	expect(t, exitOK, "member undrain idc1-node1")
	expect(t, exitNotFound, "member rm nobody")

	writeFile(t, "lists/mine.txt", "192.0.2.0/24\n")
	expect(t, exitOK, "iplib import lists/mine.txt --carrier unicom", "mine.txt: 1 range")
	expect(t, exitOK, "iplib ls", "mine.txt")
	expect(t, exitOK, "where 192.0.2.9 hello", "unicom, from mine.txt", "idc2-node1")
	expect(t, exitOK, "iplib rm mine.txt")

	expect(t, exitOK, "route add idc1 idc2", "idc2 may now fetch from idc1")
	expect(t, exitOK, "route ls --json", `[{"from":"idc1","to":"idc2"}]`)
	expect(t, exitOK, "route rm idc1 idc2")
	expect(t, exitOK, "route ls --json", "[]")
	expect(t, exitOK, "config set retain.versions 9")
	expect(t, exitOK, "config get retain.versions", "9\n")
	expect(t, exitOK, "config set idc.idc9.rate 1Gbit", `No node is in an IDC named "idc9"`)
	expect(t, exitNotFound, "config get retain", "retain.hold")

	expect(t, exitOK, "backup saved")
	if info, err := os.Stat("saved"); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	expect(t, exitOK, "restore saved --data restored", "Restored 1 release", "admin")

	expect(t, exitDenied, "login "+expect(t, exitOK, "token create --role node"), "--join")
	publisher := expect(t, exitOK, "token create --role publisher --prefix games/")
	admin := expect(t, exitOK, "token create --role admin")
	if stdout, stderr, _ := invoke(t, publisher, "login"); !strings.Contains(stdout, "as publisher of games") {
		t.Fatal(stdout, stderr)
	}
	expect(t, exitDenied, "put hello", "login.json")
	expect(t, exitOK, "token revoke "+publisher+" --token "+admin)
	if out := expect(t, exitOK, "token ls --token "+admin, "admin"); strings.Contains(out, "publisher") {
		t.Errorf("a revoked token is listed:\n%s", out)
	}
	expect(t, exitDenied, "ls")
}

func TestNamesAreListedAndCompletedByWholeSegments(t *testing.T) {
	isolate(t)
	startDev(t, "")
	writeFile(t, "tree/maps/one", "1")
	writeFile(t, "tree/maps2", "2")
	expect(t, exitOK, "put tree games/patch")
	expect(t, exitOK, "put tree games/next --stage")
	for _, release := range []string{"games/a", "games/a.sig", "games/$(x)", "games2/b", "games.txt"} {
		expect(t, exitOK, "put hello "+release)
	}
	for prefix, want := range map[string]string{
		"games": "games/$(x) games/a games/a.sig games/next games/patch", "games/a": "games/a", "games/next/": "games/next",
		"gam": "", "games/patch/maps": "games/patch/maps/one", "games/patch/maps2": "games/patch/maps2",
	} {
		names := each(decode[[]entryJSON](t, "ls "+prefix), func(e entryJSON) string { return e.Name })
		if got := strings.Join(names, " "); got != want {
			t.Errorf("ls %s gives %q; want %q", prefix, got, want)
		}
	}
	// The last word is Cobra's directive: 0 offers files, 4 none, and 6 adds no space.
	for line, want := range map[string]string{
		"get ": "games.txt games/ games2/ hello :6", "rm games/": "games/a games/a.sig games/next games/patch :4",
		"ls games/a": "games/a games/a.sig :4", "sign games/patch/m": "games/patch/maps/ games/patch/maps2 :6",
		"put ": ":0", "get hello ": ":0", "watch ": ":4", "member drain idc2": "idc2-node1 :4", "route add idc1 ": "idc1 idc2 :4",
		"config set idc.idc1": "idc.idc1.rate idc.idc1.uplink :4", "iplib rm ": ":4",
	} {
		stdout, _, _ := invoke(t, "", strings.Split("__complete "+line, " ")...)
		if got := strings.Join(strings.Fields(stdout), " "); got != want {
			t.Errorf("%q completes to %q; want %q", line, got, want)
		}
	}
}
