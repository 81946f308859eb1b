//go:build linux

package ingest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"spate/e2e/harness"
)

func TestLftpMirrors(t *testing.T) {
	s := shared(t).as("publisher", "--prefix", "mirror/up/")
	files := map[string][]byte{"a b.txt": []byte("one\ntwo\r\n"), "补丁/第 1 关.dat": random("level", 3*mib), "补丁/deep/empty": nil, "old": []byte("old")}
	for name, data := range files {
		s.write("site/"+name, data)
	}
	s.ok(s.lftp("mirror -R --parallel=2 site mirror/up"))
	for name, data := range files {
		s.serves("mirror/up/"+name, data)
	}
	for _, mlsd := range []string{"yes", "no"} {
		if out := s.ok(s.lftp("set ftp:use-mlsd " + mlsd + "; mirror -R -v site mirror/up")); strings.Contains(out, "Transferring") {
			t.Errorf("with use-mlsd %s, an unchanged mirror did this:\n%s", mlsd, out)
		}
	}

	harness.Check(t, os.Remove(filepath.Join(s.dir, "site/old")))
	s.write("site/a b.txt", []byte("changed, and longer"))
	s.ok(s.lftp("set ftp:ssl-allow no; mirror -R --delete site mirror/up"))
	s.serves("mirror/up/a b.txt", []byte("changed, and longer"))
	s.hides("mirror/up/old")

	found := strings.Split(strings.TrimSpace(s.ok(s.lftp("find /"))), "\n")
	slices.Sort(found)
	want := []string{"/", "/mirror/", "/mirror/up/", "/mirror/up/a b.txt", "/mirror/up/补丁/", "/mirror/up/补丁/deep/", "/mirror/up/补丁/deep/empty", "/mirror/up/补丁/第 1 关.dat"}
	if !slices.Equal(found, want) {
		t.Errorf("the token sees %q, want %q", found, want)
	}
	s.fails(s.lftp("put 'site/a b.txt' -o mirror/other"), "limited to mirror/up/")
	s.fails(s.lftp("mv 'mirror/up/a b.txt' mirror/other"), "limited to mirror/up/")
	s.fails(s.lftp("mkdir mirr"), "limited to mirror/up/")

	s.ok(s.lftp("rm -r mirror/up/补丁"))
	if out := s.ok(s.lftp("cls -1 -B mirror/up/")); out != "a b.txt\n" {
		t.Errorf("after rm -r, the listing is %q", out)
	}
}

func TestCurlUploadsOverFTP(t *testing.T) {
	s := shared(t)
	data := random("curl-ftp", 9*mib)
	s.write("文 件.bin", data)
	for dir, flags := range map[string][]string{
		"epsv": nil, "pasv": {"--disable-epsv"}, "tls13": {"--ssl-reqd", "-k"}, "tls12": {"--ssl-reqd", "-k", "--tls-max", "1.2"},
	} {
		s.ok(s.curlFTP("curl-ftp/"+dir+"/", append(flags, "-T", "文 件.bin")...))
		s.serves("curl-ftp/"+dir+"/文 件.bin", data)
	}
	if out := s.ok(s.curlFTP("curl-ftp/", "-l")); out != "epsv\npasv\ntls12\ntls13\n" {
		t.Errorf("the listing is %q", out)
	}
	if out := s.ok(s.curlFTP(harness.EscapePath("curl-ftp/epsv/文 件.bin")[1:], "-I")); !strings.Contains(out, fmt.Sprint("Content-Length: ", len(data))) || !strings.Contains(out, "Last-Modified") {
		t.Errorf("SIZE and MDTM gave %q", out)
	}
}

func TestAClientThatDiesPublishesNothing(t *testing.T) {
	s := shared(t)
	p, _ := s.midway(s.curlFTP("dies/plain", "-T", "-"), "dies/plain")
	p.Kill()
	s.brokeOff("dies/plain")

	p, _ = s.midway(s.curlFTP("dies/tls", "-T", "-", "--ssl-reqd", "-k"), "dies/tls")
	p.Kill()
	s.brokeOff("dies/tls")

	p, _ = s.midway(s.lftp("put /dev/stdin -o dies/lftp"), "dies/lftp")
	p.Kill()
	s.brokeOff("dies/lftp")

	// These two close their data connections properly, close_notify and all.
	p, _ = s.midway(s.lftp("put /dev/stdin -o dies/interrupted"), "dies/interrupted")
	p.Signal(syscall.SIGINT)
	s.brokeOff("dies/interrupted")

	s.fails(s.curlFTP("dies/late", "-T", s.write("f", random("late", 9*mib)), "--ssl-reqd", "-k", "--limit-rate", "100k", "--speed-limit", "9000000", "--speed-time", "1"), "(28)")
	s.brokeOff("dies/late")
}

// entered is the bytes that have come into the only IDC, once it has everything.
func (s site) entered() int {
	s.t.Helper()
	harness.Check(s.t, s.Settled(s.t.Context()))
	status, err := s.Status(s.t.Context())
	harness.Check(s.t, err)
	return int(status.IDCs[0].Entered)
}

func TestTemporaryNamesCostNothing(t *testing.T) {
	t.Parallel()
	s := own(t, withFTP, harness.Spec{IDC: "east"})
	const temporary = "set xfer:use-temp-file yes; "
	data := random("temporary", 12*mib)
	s.write("client.zip", data)
	s.ok(s.lftp(temporary + "put client.zip -o games/client.zip"))
	s.serves("games/client.zip", data)

	// Newer neighbours must not hide the release that the temporary name is for.
	for _, name := range []string{"a", "b", "c", "d"} {
		s.put("games/"+name, "-T", s.write(name, []byte(name)))
	}
	data = append(data, "more"...)
	s.write("client.zip", data)
	s.ok(s.lftp(temporary + "put client.zip -o games/client.zip"))
	s.serves("games/client.zip", data)
	s.hides("games/.in.client.zip")

	s.ok(s.lftp("mv games/client.zip archive/old.zip"))
	s.serves("archive/old.zip", data)
	s.hides("games/client.zip")
	if got := s.entered(); got < 12*mib || got > 13*mib {
		t.Errorf("%d bytes entered the IDC, for one file of %d", got, len(data))
	}
}
