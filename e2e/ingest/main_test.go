//go:build linux

// Package ingest checks uploads over HTTP and FTP, with real clients.
package ingest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"spate/e2e/harness"
)

const mib = 1 << 20

var (
	withFTP = harness.Spec{Flags: []string{"--ftp", "127.0.0.1:0"}}
	ftpLine = regexp.MustCompile(`"serving FTP".* address=(\S+)`)

	common = harness.Share(harness.Shape{Coordinators: []harness.Spec{withFTP, withFTP, withFTP}, Nodes: []harness.Spec{{IDC: "east"}}})
)

func TestMain(m *testing.M) { common.Main(m) }

// site is a user of one coordinator.
type site struct {
	*harness.Cluster
	t     *testing.T
	door  *harness.Daemon
	token string
	dir   string // the clients' working directory
}

// shared uploads through a follower of the common cluster. The test must keep
// to a folder of its own.
func shared(t *testing.T) site {
	t.Helper()
	t.Parallel()
	c := common.Get(t)
	s, _ := onFollower(t, c)
	return s
}

func onFollower(t *testing.T, c *harness.Cluster) (_ site, leader *harness.Daemon) {
	t.Helper()
	leader, err := c.Leader(t.Context())
	harness.Check(t, err)
	door := c.Coordinators()[1]
	if door == leader {
		door = c.Coordinators()[2]
	}
	return site{c, t, door, c.CLI.Token, t.TempDir()}, leader
}

// own starts a cluster of one coordinator for the test.
func own(t *testing.T, coordinator harness.Spec, nodes ...harness.Spec) site {
	t.Helper()
	c := harness.New(t, harness.Shape{Coordinators: []harness.Spec{coordinator}, Nodes: nodes})
	return site{c, t, c.Coordinators()[0], c.CLI.Token, t.TempDir()}
}

func (s site) as(role string, flags ...string) site {
	s.t.Helper()
	var err error
	s.token, err = s.CLI.NewToken(s.t.Context(), role, flags...)
	harness.Check(s.t, err)
	return s
}

func (s site) ftpAddress() (address string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		m := ftpLine.FindStringSubmatch(s.door.Log())
		if m == nil {
			return fmt.Errorf("%s has not logged its FTP address", s.door.Name)
		}
		address = m[1]
		return nil
	})
	return address
}

func random(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data)
	return data
}

// write makes a file for the clients, and returns its full path.
func (s site) write(path string, data []byte) string {
	s.t.Helper()
	path = filepath.Join(s.dir, path)
	harness.Check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	harness.Check(s.t, os.WriteFile(path, data, 0o644))
	return path
}

func (s site) spate(args ...string) string {
	s.t.Helper()
	r, err := s.CLI.Run(s.t.Context(), args...)
	harness.Check(s.t, err)
	return r.Stdout
}

// command runs a client where the coordinator is, with none of the user's settings.
func (s site) command(program string, args ...string) *exec.Cmd {
	s.t.Helper()
	argv := append([]string{harness.Need(s.t, program)}, args...)
	if s.door.Netns != "" {
		argv = append([]string{"ip", "netns", "exec", s.door.Netns}, argv...)
	}
	cmd := exec.CommandContext(s.t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "LC_ALL=C.UTF-8"}
	return cmd
}

func (s site) curl(path string, args ...string) *exec.Cmd {
	url := "http://" + s.door.AdminAddress() + "/upload/" + path
	return s.command("curl", append(args, "-sS", "--fail-with-body", "-H", "Authorization: Bearer "+s.token, url)...)
}

func (s site) curlFTP(path string, args ...string) *exec.Cmd {
	return s.command("curl", append(args, "-sS", "--ftp-create-dirs", "-u", "spate:"+s.token, "ftp://"+s.ftpAddress()+"/"+path)...)
}

// lftp uses TLS, unless the script says otherwise.
func (s site) lftp(script string) *exec.Cmd {
	const settings = "set ssl:verify-certificate no; set net:max-retries 1; set cmd:fail-exit yes; set cache:enable no"
	return s.command("lftp", "-c", fmt.Sprintf("%s; open -u spate,%s ftp://%s; %s", settings, s.token, s.ftpAddress(), script))
}

func (s site) ok(cmd *exec.Cmd) string {
	s.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

func (s site) fails(cmd *exec.Cmd, want string) {
	s.t.Helper()
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		s.t.Errorf("%v: %v\n%s\nwant a failure with %q", cmd.Args, err, out, want)
	}
}

func (s site) download(name string) (int, []byte) {
	s.t.Helper()
	response, err := http.Get(s.door.URL(name))
	harness.Check(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	harness.Check(s.t, err)
	return response.StatusCode, data
}

func (s site) serves(name string, want []byte) {
	s.t.Helper()
	if code, got := s.download(name); code != http.StatusOK || !bytes.Equal(got, want) {
		s.t.Errorf("%s: status %d and %d bytes, want the %d that were uploaded", name, code, len(got), len(want))
	}
}

func (s site) hides(name string) {
	s.t.Helper()
	if code, got := s.download(name); code != http.StatusNotFound {
		s.t.Errorf("%s: status %d and %d bytes, want 404", name, code, len(got))
	}
}

// brokeOff waits for the end of the only upload of name, which must have failed.
func (s site) brokeOff(name string) {
	s.t.Helper()
	end := regexp.MustCompile(`msg=(uploaded|"upload failed") .*name=` + regexp.QuoteMeta(name) + ` .*`)
	var line string
	harness.Eventually(s.t, func() error {
		if line = end.FindString(s.door.Log()); line == "" {
			return fmt.Errorf("the upload of %s has not ended", name)
		}
		return nil
	})
	if !strings.Contains(line, "upload failed") {
		s.t.Errorf("the upload did not fail: %s", line)
	}
	s.hides(name)
}

// midway starts a client that reads stdin, and returns when a chunk of its file
// has reached the cluster.
func (s site) midway(cmd *exec.Cmd, name string) (*harness.Process, io.WriteCloser) {
	s.t.Helper()
	stdin, err := cmd.StdinPipe()
	harness.Check(s.t, err)
	p, err := harness.Spawn(cmd)
	harness.Check(s.t, err)
	_, err = stdin.Write(random(name, 10*mib))
	harness.Check(s.t, err)
	harness.Eventually(s.t, func() error {
		var status struct{ Spreads []struct{ Chunks int } }
		err := s.CLI.JSON(s.t.Context(), &status, "status", name)
		if err == nil && (len(status.Spreads) == 0 || status.Spreads[0].Chunks == 0) {
			err = fmt.Errorf("no chunk of %s has arrived", name)
		}
		return err
	})
	return p, stdin
}
