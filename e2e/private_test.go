//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
)

// everywhere checks a signed link at the coordinator and at each node.
func (s site) everywhere(link string, check func(url string) error) error {
	u, err := url.Parse(link)
	for _, d := range s.Daemons() {
		if err == nil {
			u.Host = d.HTTPAddress()
			err = check(u.String())
		}
	}
	return err
}

func forbidden(url string) error {
	_, err := expect(http.StatusForbidden, staying, http.MethodGet, url)
	return err
}

func TestPrivacyCoversEveryVersionUntilItIsLifted(t *testing.T) {
	s := shared(t)
	const name = "privacy/app"
	s.putFile(one, name)
	s.putFile(two, name, "--private")
	s.putFile(three, name)
	s.hides(name, versioned(1, name), versioned(3, name), "-/manifest/"+name, "-/metalink/"+name)

	out := filepath.Join(t.TempDir(), "out")
	s.as("").refuses("not found|404", "get", s.URL(name), out)
	s.run("get", name, out)
	s.check(fileHolds(out, three))

	s.putFile(one, name, "--public")
	s.serves(name, one)
	s.serves(versioned(2, name), two)
}

func TestSignedLinkOpensOneVersionOfOneFile(t *testing.T) {
	s := shared(t)
	data := random("signed", mib)
	s.putFile(data, "signed/app", "--private")
	s.putFile(one, "signed/other", "--private")
	link := s.run("sign", "signed/app")
	s.putFile(two, "signed/app")

	s.check(s.everywhere(link, func(url string) error {
		return errors.Join(gives(url, data), givesRange(url, data, 1000, 5000))
	}))
	for from, to := range map[string]string{"/v/1/": "/v/2/", "/app": "/other", "expires=": "expires=9", "sig=": "sig=A"} {
		s.check(s.everywhere(strings.Replace(link, from, to, 1), forbidden))
	}

	brief := s.run("sign", "signed/app", "--ttl", "1s")
	s.eventually(func() error { return s.everywhere(brief, forbidden) })

	s.run("rm", "signed/app")
	s.check(s.everywhere(link, func(url string) error {
		_, err := expect(http.StatusNotFound, staying, http.MethodGet, url)
		return err
	}))
}

func TestSignedLinkOpensAStagedTree(t *testing.T) {
	s := shared(t)
	files := sampleTree("preview")
	s.put(s.dir(files), "preview/game", "--stage")
	s.hides("preview/game/readme.txt", "-/v/1/preview/game/readme.txt", "-/manifest/preview/game")

	out := filepath.Join(t.TempDir(), "out")
	s.as("").run("get", s.run("sign", "preview/game", "--version", "1"), out)
	s.dirHolds(out, files)

	link := s.run("sign", "preview/game/readme.txt", "--version", "1")
	s.check(gives(link, files["readme.txt"]))
	s.check(s.everywhere(strings.Replace(link, "readme.txt", "bin/game", 1), forbidden))
}
