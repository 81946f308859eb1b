//go:build linux

package ingest

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"spate/e2e/harness"
	"spate/internal/client"
	"spate/proto/pb"
)

func (c *conversation) rename(code int, from, to string) {
	c.t.Helper()
	c.want(350, "RNFR "+from)
	c.want(code, "RNTO "+to)
}

// putTree publishes files whose content is their path.
func (s site) putTree(release string, paths []string, flags ...string) {
	s.t.Helper()
	for _, path := range paths {
		s.write(release+"/"+path, []byte(path))
	}
	s.spate(append([]string{"put", s.dir + "/" + release, release}, flags...)...)
}

type version struct {
	Version   int
	State     string
	ExpiresAt *string `json:"expires_at"`
}

func (s site) newest(release string) version {
	s.t.Helper()
	var all []version
	harness.Check(s.t, s.CLI.JSON(s.t.Context(), &all, "versions", release))
	return all[0]
}

func TestATreeChangesByOneVersionAtATime(t *testing.T) {
	s := shared(t)
	s.putTree("tree/t", []string{"a", "dir/b", "dir/c"})
	c := s.dial().login()
	c.store("tree/t/a.part", strings.Repeat("large", 100))
	c.rename(250, "tree/t/a.part", "tree/t/a")
	s.serves("tree/t/a", []byte(strings.Repeat("large", 100)))
	s.hides("tree/t/a.part")
	c.rename(250, "tree/t/dir", "tree/t/moved/dir")
	c.want(250, "DELE tree/t/a") // most of the tree's bytes
	s.hides("tree/t/a")
	if v := s.newest("tree/t"); v.Version != 5 || v.State != "live" {
		t.Errorf("after four changes, the newest version is %+v", v)
	}
	s.spate("rollback", "tree/t")
	s.serves("tree/t/a", []byte(strings.Repeat("large", 100)))

	c.rename(550, "tree/t/a", "tree/t/moved")
	c.rename(550, "tree/t/moved", "tree/t/a")
	c.rename(550, "tree/t/moved", "tree/t/moved/dir/inside")
	c.rename(550, "tree/t/a", "tree/t/moved/dir/b/under")
	c.rename(550, "tree", "tree-2")

	c.rename(250, "tree/t/moved/dir/b", "tree/out")
	s.serves("tree/out", []byte("dir/b"))
	s.hides("tree/t/moved/dir/b")
	c.rename(250, "tree/out", "tree/t/in")
	s.hides("tree/out")
	c.rename(250, "tree/t", "tree/u")
	s.serves("tree/u/in", []byte("dir/b"))
	s.hides("tree/t/in")

	s.ok(s.lftp("rm -r tree/u"))
	if out := s.spate("ls", "tree/"); strings.Contains(out, "tree/u") {
		t.Errorf("after rm -r:\n%s", out)
	}
}

func TestChangesOfOneTreeAtOnceAllSurvive(t *testing.T) {
	s := shared(t)
	s.putTree("race/t", []string{"0", "1", "2", "3", "4", "5"})
	var all []*conversation
	for i := range 6 {
		all = append(all, s.dial().login())
		all[i].want(350, fmt.Sprint("RNFR race/t/", i))
	}
	for i, c := range all {
		harness.Check(t, c.PrintfLine([]string{"RNTO race/t/new%d", "DELE race/t/%d"}[i%2], i))
	}
	for _, c := range all {
		c.hear(250)
	}
	if got := all[0].listing("NLST race/t"); got != "race/t/new0\r\nrace/t/new2\r\nrace/t/new4\r\n" {
		t.Errorf("the tree has %q", got)
	}
}

// A client repeats a call whose answer was lost with the leader.
func TestARepeatedMoveLeavesNewerContentAlone(t *testing.T) {
	s := shared(t)
	api, err := s.Client()
	harness.Check(t, err)
	defer api.Close()
	c := s.dial().login()
	ctx := metadata.AppendToOutgoingContext(t.Context(), client.RequestHeader, rand.Text())
	for _, content := range []string{"first", "second"} {
		c.store("repeat/from", content)
		_, err = api.Publisher.Move(ctx, &pb.MoveRequest{From: "repeat/from", To: "repeat/to"})
		harness.Check(t, err)
		s.serves("repeat/to", []byte("first"))
	}
	s.serves("repeat/from", []byte("second"))
}

func TestNothingPrivateBecomesPublic(t *testing.T) {
	s := shared(t)
	c := s.dial().login()
	s.put("private/a?privacy=private&expire=1h", "-T", s.write("f", []byte("secret")))
	c.rename(250, "private/a", "private/b")
	s.hides("private/b")
	if s.newest("private/b").ExpiresAt == nil {
		t.Error("the rename dropped the expiry")
	}

	c.store("private/b.filepart", "secret too")
	s.hides("private/b.filepart")
	c.rename(250, "private/b.filepart", "private/b")
	s.hides("private/b")

	c.store("private/open", "open")
	c.rename(550, "private/b", "private/open")
	s.serves("private/open", []byte("open"))

	// The temporary name is still marked private, and must not pass that on.
	s.put("private/b?privacy=public", "-T", "f")
	c.store("private/b.filepart", "out now")
	c.rename(250, "private/b.filepart", "private/b")
	s.serves("private/b", []byte("out now"))

	s.putTree("private/tree", []string{"only"}, "--private")
	c.want(550, "DELE private/tree/only")
	c.store("private/tree/only", "secret")
	s.hides("private/tree/only")
}

func TestAListingSpansPages(t *testing.T) {
	s := shared(t)
	paths, want := []string{"z"}, ""
	for i := range 1100 {
		paths = append(paths, fmt.Sprintf("big/%04d", i), fmt.Sprintf("file%04d", i))
		want += fmt.Sprintf("file%04d\r\n", i)
	}
	s.putTree("pages", paths)
	c := s.dial().login()
	c.want(250, "CWD pages")
	c.want(250, "DELE file0000") // in a manifest that is too large for raft
	if got := c.listing("NLST"); got != "big\r\n"+strings.TrimPrefix(want, "file0000\r\n")+"z\r\n" {
		t.Errorf("the listing has %d lines: %.60q...", strings.Count(got, "\n"), got)
	}
}
