//go:build linux

package manual

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/e2e/lab"
)

// blockLimit leaves a loaded machine time for a block that compiles the program.
const blockLimit = 4 * harness.Patience

var (
	notFound   = regexp.MustCompile(`(\S+): command not found\n`)
	moduleRoot = sync.OnceValues(harness.ModuleRoot)
	goEnv      = sync.OnceValues(func() (env []string, err error) {
		keys := []string{"GOROOT", "GOMODCACHE", "GOCACHE", "CGO_ENABLED"}
		out, err := exec.Command("go", append([]string{"env"}, keys...)...).Output()
		for line := range strings.Lines(string(out)) {
			env = append(env, keys[len(env)]+"="+strings.TrimSpace(line))
		}
		return env, err
	})
)

// A server is a root shell with its own network address, host name, processes and files.
type server struct {
	name    string
	host    *lab.Host
	input   io.Writer
	done    *os.File // gives a byte for each script that succeeds
	logPath string
}

// newServers returns servers, each behind its own uplink, that know each other's names.
func newServers(t *testing.T, names ...string) map[string]*server {
	t.Helper()
	if err := lab.Available(); err != nil {
		harness.Unable(t, err.Error())
	}
	harness.Need(t, "curl")
	harness.Check(t, harness.DependOnSources())
	var plans []lab.Plan
	for _, name := range names {
		plans = append(plans, lab.Plan{Name: name, Hosts: 1})
	}
	network, err := lab.New(plans...)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, network.Close()) })

	hosts := "127.0.0.1 localhost cdn.example\n"
	for _, host := range network.Hosts() {
		hosts += fmt.Sprintln(host.Addr, host.Site.Name)
	}
	work, servers := copyRepository(t), map[string]*server{}
	for _, host := range network.Hosts() {
		s := startServer(t, host, work)
		s.must(t, script(t, "shell.sh")+"echo "+quote(hosts)+" >/etc/hosts")
		servers[s.name] = s
	}
	servers[names[0]].must(t, script(t, "files.sh"))
	return servers
}

func copyRepository(t *testing.T) string {
	root, err := moduleRoot()
	harness.Check(t, err)
	work := t.TempDir()
	const pipeline = `tar -C "$0" -c --exclude=./.git --exclude=./dist --exclude=./spate . | tar -C "$1" -x`
	if out, err := exec.Command("sh", "-c", pipeline, root, work).CombinedOutput(); err != nil {
		t.Fatalf("copy the repository: %v\n%s", err, out)
	}
	return work
}

func startServer(t *testing.T, host *lab.Host, work string) *server {
	s := &server{name: host.Site.Name, host: host, logPath: filepath.Join(t.TempDir(), "log")}
	binary, err := harness.Binary()
	harness.Check(t, err)
	env, err := goEnv()
	harness.Check(t, err)
	log, err := os.OpenFile(s.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	harness.Check(t, err)
	defer log.Close()
	done, report, err := os.Pipe()
	harness.Check(t, err)
	defer report.Close()

	cmd := host.Command(t.Context(), "unshare", "--mount", "--uts", "--pid", "--kill-child",
		"sh", "e2e/manual/testdata/server.sh", s.name, t.TempDir(), binary, work, s.logPath)
	cmd.Dir, _ = moduleRoot() // copyRepository has checked it
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, s.done = log, log, []*os.File{report}, done
	s.input, err = cmd.StdinPipe()
	harness.Check(t, err)
	process, err := harness.Spawn(cmd)
	harness.Check(t, err)
	t.Cleanup(func() {
		process.Kill()
		done.Close()
		if err := harness.FindCrash(s.log()); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
		if t.Failed() {
			t.Logf("---- %s\n%s", s.name, s.log())
		}
	})
	return s
}

// run returns when the script has ended. After a failure the server is gone.
func (s *server) run(script string) error {
	if err := s.done.SetReadDeadline(time.Now().Add(blockLimit)); err != nil {
		return err
	}
	_, err := fmt.Fprintf(s.input, "eval %s </dev/null 3>&-; echo >&3\n", quote(script))
	if err == nil {
		_, err = s.done.Read(make([]byte, 1))
	}
	switch {
	case os.IsTimeout(err):
		return fmt.Errorf("on %s, this had not ended after %v:\n%s", s.name, blockLimit, script)
	case err != nil:
		return fmt.Errorf("on %s, this failed:\n%s", s.name, script)
	}
	return nil
}

func (s *server) must(t *testing.T, script string) {
	t.Helper()
	err := s.run(script)
	if missing := notFound.FindStringSubmatch(s.log()); err != nil && missing != nil {
		harness.Need(t, missing[1])
	}
	harness.Check(t, err)
}

// log is all that the shell and its commands have printed.
func (s *server) log() string {
	text, _ := os.ReadFile(s.logPath) // startServer made it
	return string(text)
}

func script(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	harness.Check(t, err)
	return string(text)
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func TestAServerStopsAtAnyFailureAndLeavesNoFile(t *testing.T) {
	t.Parallel()
	failures := map[string]string{
		"first": "false\ntrue", "pipe": "false | cat", "nested": "x=$(false; true)", "unset": "echo $NOTHING",
	}
	servers := newServers(t, "first", "pipe", "nested", "unset")
	const path = "/etc/spate-manual-test"
	for name, failure := range failures {
		servers[name].must(t, "test ! -e "+path+"; touch "+path)
		if servers[name].run(failure) == nil {
			t.Errorf("%q passed", failure)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Errorf("a server wrote this machine's %s", path)
	}
}
