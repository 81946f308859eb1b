package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"spate/internal/pki"
	"spate/internal/token"
)

// isolate hides the user's login and variables, and moves to a new directory.
func isolate(t *testing.T) {
	home := t.TempDir()
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "SPATE_") {
			t.Setenv(key, "")
		}
	}
	for _, key := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(key, home)
	}
	t.Chdir(t.TempDir())
}

func invoke(t *testing.T, stdin string, args ...string) (stdout, stderr string, code exitCode) {
	var out, errs strings.Builder
	code = (&app{stdin: strings.NewReader(stdin), stdout: &out, stderr: &errs}).run(t.Context(), args)
	return out.String(), errs.String(), code
}

// expect runs a command, and checks its exit code and that it prints each of wants.
func expect(t *testing.T, code exitCode, command string, wants ...string) (stdout string) {
	t.Helper()
	stdout, stderr, got := invoke(t, "", strings.Fields(command)...)
	if got != code {
		t.Fatalf("spate %s: exit %d, want %d\n%s%s", command, got, code, stdout, stderr)
	}
	for _, want := range wants {
		if !strings.Contains(stdout+stderr, want) {
			t.Errorf("spate %s does not say %q:\n%s%s", command, want, stdout, stderr)
		}
	}
	return stdout
}

func decode[T any](t *testing.T, command string) (result T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(expect(t, exitOK, command+" --json")), &result))
	return result
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	reference, err := os.ReadFile("../../docs/reference.md")
	check(t, err)
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			path := strings.TrimPrefix(cmd.CommandPath(), "spate ")
			expect(t, exitOK, path+" --help", "Examples:\n  spate "+path)
			if doc := string(reference); !strings.Contains(doc, "`"+path) && !strings.Contains(doc, "`spate "+path) {
				t.Errorf("the reference lacks %q", path)
			}
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if !strings.Contains(string(reference), "--"+f.Name) {
					t.Errorf("the reference lacks %s --%s", path, f.Name)
				}
			})
			visit(cmd)
		}
	}
	visit((&app{}).rootCommand())
	expect(t, exitOK, "completion bash", "__start_spate")
	expect(t, exitOK, "version", "spate ")
	expect(t, exitOK, "--json version", `{"version":`)
	expect(t, exitOK, "help token create", "spate token create --role node")
}

func TestMistakesInTheCommandLine(t *testing.T) {
	isolate(t)
	for command, want := range map[string]string{
		"stauts":                    "status",
		"token":                     "create, ls, revoke",
		"put":                       "spate put SRC [DEST]",
		"put a --stage --now":       "stage",
		"put a --sha256 abc":        "64 hexadecimal",
		"put a --expire 0s":         "longer than",
		"rm a --version 0":          "numbered from 1",
		"token create":              "role",
		"token create --role king":  "publisher or admin",
		"promote a --at 2001-01-01": "not a time",
		"get ../a":                  `".." segment`,
		"dev --nodes 0":             "at least 1",
		"node --data d":             "SPATE_IDC",
		"node --capacity 100":       "1Gbit",
		"coordinator --http 8080":   "such as :8080",
		"help nope":                 "unknown command",
		"completion tcsh":           "bash, zsh, fish",
		"get ftp://host/a":          "http://",
		"get http://127.0.0.1:0/":   "names no file",
		"get http://127.0.0.1:0/-/v/1/a --version 2": "for version 1",
		"coordinator": "SPATE_DATA",
	} {
		expect(t, exitUsage, command, want, "--help")
	}
}

func TestTokensAreNeverEchoed(t *testing.T) {
	isolate(t)
	secret := token.New([]string{"127.0.0.1:1"}, pki.Fingerprint{}).Encode()
	t.Setenv("SPATE_JOIN", secret)
	t.Setenv("SPATE_TOKEN", secret[:100])
	for _, args := range [][]string{
		{secret}, {"ls"}, {"ls", "--help"}, {"node", "--help"}, {"login", secret + "a"},
		{"token", "create", "--role", secret}, {"ls", "--token", secret, "--help"},
	} {
		if stdout, stderr, _ := invoke(t, "", args...); strings.Contains(stdout+stderr, secret[60:90]) {
			t.Errorf("%.20q shows the token:\n%s%s", args, stdout, stderr)
		}
	}
}

func TestTokenSourcesInOrder(t *testing.T) {
	isolate(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	a := &app{}
	for i, provide := range []func(token.Token){
		func(tok token.Token) { _, _ = devFile.save(tok) },
		func(tok token.Token) { _, _ = loginFile.save(tok) },
		func(tok token.Token) { t.Setenv(tokenVariable, tok.Encode()) },
		func(tok token.Token) { a.token = new(tok.Encode()) },
	} {
		want := token.New([]string{l.Addr().String()}, pki.Fingerprint{})
		provide(want)
		if got, err := a.credential(t.Context()); err != nil || got.ID != want.ID {
			t.Errorf("source %d: got %v, %v", i, got, err)
		}
	}
	expect(t, exitDenied, "ls --token=", "--token: the token is empty")
}

func TestStaleAndNewerTokenFiles(t *testing.T) {
	isolate(t)
	_, err := devFile.save(token.New([]string{"127.0.0.1:0"}, pki.Fingerprint{}))
	check(t, err)
	expect(t, exitDenied, "ls", "no token: run 'spate login'")
	path, _ := loginFile.path()
	writeFile(t, path, `{"format": 2, "token": []}`)
	expect(t, exitFailed, "ls", "newer spate")
}

func TestErrorsArePlainTextWithTheirExitCode(t *testing.T) {
	var out strings.Builder
	err := fmt.Errorf("put: %w", status.Error(codes.NotFound, "no \x1b[2Jrelease"))
	(&app{stderr: &out}).complain(err)
	if got := out.String(); got != `spate: put: no \x1b[2Jrelease`+"\n" || codeOf(err) != exitNotFound {
		t.Errorf("exit %d: %q", codeOf(err), got)
	}
}

func TestADaemonThatFailsToStopSaysWhy(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for err, want := range map[error]exitCode{errors.New("no space"): exitFailed, fmt.Errorf("join: %w", ctx.Err()): exitInterrupted} {
		var out strings.Builder
		code := (&app{stderr: &out, started: true, serving: true}).conclude(ctx, nil, err)
		if code != want || strings.Contains(out.String(), "no space") != (want == exitFailed) {
			t.Errorf("%v: exit %d, %q", err, code, out.String())
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space") }

func TestAResultThatCannotBeWrittenFailsTheCommand(t *testing.T) {
	if code := (&app{stdout: fullDisk{}, stderr: fullDisk{}}).run(t.Context(), []string{"version"}); code != exitFailed {
		t.Errorf("exit %d", code)
	}
}
