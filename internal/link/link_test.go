package link

import (
	"errors"
	"net/url"
	"strings"
	"testing"
	"time"

	"spate/internal/cluster"
	"spate/internal/name"
)

var (
	key     = []byte("key")
	now     = time.Unix(1_800_000_000, 0)
	expires = now.Add(time.Hour)
)

func parse(target string) (Request, error) {
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return Request{}, err
	}
	return Parse(u)
}

func TestEscapingLeavesNothingForAShellOrAptToRead(t *testing.T) {
	const want = "/-/v/3/g/a%20%2B%25%23%3F%3B%27%22%26%24%E6%B8%B8.zip"
	if got := Versioned(`g/a +%#?;'"&$游.zip`, 3); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParse(t *testing.T) {
	for target, want := range map[string]Request{
		"/a/b+c?version=1.2":      {Path: "a/b+c"},
		"/repo/./InRelease":       {Path: "repo/InRelease"},
		"/repo//Packages":         {Path: "repo/Packages"},
		"/-/v/7/a":                {Path: "a", Version: 7},
		"/-/manifest/a/":          {Kind: KindManifest, Path: "a"},
		"/-/metalink/a?version=2": {Kind: KindMetalink, Path: "a", Version: 2},
		"/-/healthz":              {Kind: KindHealth},
		"/-/readyz?x":             {Kind: KindReady},
		"/a?sig=%3E&x=y":          {Path: "a", Signature: "expires=&scope=&sig=%3E"},
	} {
		if got, err := parse(target); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", target, got, err)
		}
	}
	for target, want := range map[string]string{
		"/": "not a download URL", "/-/other": "not a download URL", "/-/v/0/a": "number", "/-/v/x/a": "number",
		"/-/v/1": "empty", "/-/v/1/-/a": "reserved", "/a/../b": `".."`, "/a/%2e%2e/b": `".."`, "/a%00": "control",
		"/-/manifest/a?version=": "number", "/" + strings.Repeat("a", 1025): "limit",
	} {
		if _, err := parse(target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", target, err, want)
		}
	}
}

func TestSignatureOpensItsScopeAndNothingElse(t *testing.T) {
	signed, _ := parse(Sign(key, "g/patch", "g/patch/maps", 4, true, expires))
	for target, opens := range map[string]bool{
		"/-/v/4/g/patch/maps/a/b?":              true,
		"/-/manifest/g/patch/maps?version=4&":   true,
		"/-/metalink/g/patch/maps/a?version=4&": true,
		"/-/v/5/g/patch/maps/a?":                false,
		"/g/patch/maps/a?":                      false,
		"/-/v/4/g/patch/maps2/a?":               false,
		"/-/manifest/g/patch?version=4&":        false,
	} {
		r, _ := parse(target + signed.Signature)
		if release, err := r.Verify(key, now); opens != (err == nil) || opens != (release == "g/patch") {
			t.Errorf("%s: got %q, %v", target, release, err)
		}
	}
	if _, err := signed.Verify(key, expires); err == nil || !strings.Contains(err.Error(), "expired at 2027-") {
		t.Errorf("at its expiry: got %v", err)
	}
	keyless, _ := parse(Sign(nil, "a", "a", 1, false, expires))
	_, err1 := keyless.Verify(nil, now)
	_, err2 := signed.Verify([]byte("other"), now)
	if !errors.Is(err1, ErrBadSignature) || !errors.Is(err2, ErrBadSignature) {
		t.Errorf("with no key: %v; with another: %v", err1, err2)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"/a b/%25+", "/-/v/3/游戏", "/-/manifest/a?version=2&sig=x", "/a/./b//"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		r, err := parse(target)
		if err != nil || r.Kind >= KindHealth {
			return
		}
		written := map[Kind]string{KindFile: Versioned(r.Path, r.Version), KindManifest: Manifest(r.Path, r.Version), KindMetalink: Metalink(r.Path, r.Version)}[r.Kind]
		if r.Kind == KindFile && r.Version == 0 {
			written = Live(r.Path)
		}
		r.Signature = ""
		if again, err := parse(written); again != r || err != nil || r.Path.Check() != nil {
			t.Errorf("%+v was written as %s and read as %+v, %v", r, written, again, err)
		}
	})
}

// FuzzVerify alters a signed link: whatever still verifies is within its grant.
func FuzzVerify(f *testing.F) {
	const release, scope, version = name.Path("g/patch"), name.Path("g/patch/maps"), cluster.Version(4)
	link := Sign(key, release, scope, version, false, expires)
	f.Add(link)
	f.Add(strings.Replace(link, "scope=2.3", "scope=2.2", 1))
	f.Add(strings.Replace(link, "expires=18", "expires=19", 1))
	f.Fuzz(func(t *testing.T, target string) {
		r, err := parse(target)
		if err != nil {
			return
		}
		if got, err := r.Verify(key, now); err == nil && (got != release || !r.Path.Within(scope) || r.Version != version) {
			t.Errorf("%s opened %+v", target, r)
		}
		if _, err := r.Verify(key, expires); err == nil {
			t.Errorf("%s outlived its expiry", target)
		}
	})
}
