//go:build linux

package recovery

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"

	"spate/e2e/harness"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: harness.Patience}

// random returns bytes that neither compress nor repeat, fixed by the seed.
func random(seed string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data) // never fails
	return data
}

// fetch follows redirects, and returns the body and the server that sent it.
func fetch(url string, status int) (body []byte, server string, err error) {
	response, err := web.Get(url)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode != status {
		err = fmt.Errorf("%s: status %d, want %d: %.200q", url, response.StatusCode, status, body)
	}
	return body, response.Request.URL.Host, err
}

func answers(url string, status int) error {
	_, _, err := fetch(url, status)
	return err
}

// delivers checks that url leads to want, and that server is who sends it.
func delivers(server *harness.Daemon, url string, want []byte) error {
	body, sender, err := fetch(url, http.StatusOK)
	switch {
	case err != nil:
		return err
	case !bytes.Equal(body, want):
		return fmt.Errorf("%s gives %d wrong bytes", url, len(body))
	case server != nil && sender != server.HTTPAddress():
		return fmt.Errorf("%s was served by %s, not by %s", url, sender, server.Name)
	}
	return nil
}

// serves checks, without waiting, that every running server leads to want.
func (o operator) serves(path string, want []byte) {
	o.t.Helper()
	for _, d := range o.Daemons() {
		if d.Running() {
			o.check(delivers(nil, d.URL(path), want))
		}
	}
}

// holds checks that d has a file of at most one chunk on its own disk.
func holds(d *harness.Daemon, data []byte) error {
	_, err := os.Stat(filepath.Join(d.Dir, "chunks", fmt.Sprintf("%x", sha256.Sum256(data))))
	return err
}

func lacks(d *harness.Daemon, data []byte) error {
	if holds(d, data) == nil {
		return fmt.Errorf("%s holds a chunk that it should not", d.Name)
	}
	return nil
}

// awaitSweep returns once d has deleted whatever it takes to be unwanted now.
func (o operator) awaitSweep(d *harness.Daemon) {
	o.t.Helper()
	marker := fmt.Append(nil, rand.Uint64())
	o.put("marker", marker)
	o.eventually(func() error { return holds(d, marker) })
	o.run("rm", "marker", "--purge")
	o.eventually(func() error { return lacks(d, marker) })
}

// snapshot maps each file under dir to its contents.
func (o operator) snapshot(dir string) map[string]string {
	o.t.Helper()
	files := map[string]string{}
	o.check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}
