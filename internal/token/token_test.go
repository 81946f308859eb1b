package token

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"spate/internal/pki"
	_ "spate/internal/seeded"
)

func example() Token {
	t := Token{Addresses: []string{"10.0.0.1:7400", "[fe80::1%eth0]:7400"}, CA: pki.Fingerprint{1, 2, 3}, ID: "abcdefghij"}
	copy(t.Secret[:], bytes.Repeat([]byte{'Z'}, len(t.Secret)))
	return t
}

func TestEncodedTokenIsOneWordThatParses(t *testing.T) {
	word := regexp.MustCompile(`^\w+$`)
	rapid.Check(t, func(t *rapid.T) {
		want := New(rapid.SliceOfN(rapid.StringMatching(`[!-~]{1,60}`), 1, 5).Draw(t, "addresses"), pki.Fingerprint{9})
		got, err := Parse(" \t" + want.Encode() + "\r\n")
		if err != nil || !reflect.DeepEqual(got, want) || !word.MatchString(want.Encode()) {
			t.Fatalf("%s parsed as %#v, %v", want.Encode(), got, err)
		}
	})
}

func TestEveryCutAndEveryTypoIsCaught(t *testing.T) {
	s := example().Encode()
	for i := len(prefix); i < len(s); i++ {
		damaged := []string{s[:i], s[:i] + s[i+1:]}
		for _, c := range "abcdefghijklmnopqrstuvwxyz234567A0-" {
			damaged = append(damaged, s[:i]+string(c)+s[i+1:])
		}
		for _, d := range damaged {
			if _, err := Parse(d); d != s && !errors.Is(err, errDamaged) {
				t.Fatalf("Parse(%q) = %v", d, err)
			}
		}
	}
}

func TestParseNamesTheProblem(t *testing.T) {
	for input, want := range map[string]error{
		" \n":                                   errEmpty,
		"admin.token":                           errNotToken,
		"spate2_abc":                            errNewer,
		prefix + strings.Repeat("a", maxLength): errTooLong,
	} {
		if _, err := Parse(input); !errors.Is(err, want) {
			t.Errorf("Parse(%.20q) = %v, want %v", input, err, want)
		}
	}
}

func TestOnlyTheSameSecretMatches(t *testing.T) {
	a, b := New(nil, pki.Fingerprint{}), New(nil, pki.Fingerprint{})
	if a.ID == b.ID {
		t.Error("two tokens have one ID")
	}
	b.ID = a.ID
	if !a.Matches(a.Hash()) || b.Matches(a.Hash()) || a.Matches(nil) || a.Matches(a.Secret[:]) {
		t.Error("Matches is wrong")
	}
}

func TestPrintingHidesTheSecret(t *testing.T) {
	var out bytes.Buffer
	tok := example()
	for _, v := range []any{tok, &tok, tok.Secret, []Token{tok}, struct{ T Token }{tok}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb+"\n", v)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	if leak := regexp.MustCompile(`ZZZ|90.90.90|5a5a|0x5a|WlpaW|` + prefix).Find(out.Bytes()); leak != nil {
		t.Errorf("found %s in:\n%s", leak, &out)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example().Encode())
	f.Add(Token{ID: "a"}.Encode())
	f.Add(prefix)
	f.Fuzz(func(t *testing.T, s string) {
		if tok, err := Parse(s); err == nil && (tok.ID == "" || tok.Encode() != strings.TrimSpace(s)) {
			t.Errorf("accepted %q as %#v", s, tok)
		}
	})
}
