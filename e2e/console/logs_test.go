//go:build linux

package console

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spate/e2e/harness"
)

// entry has the fields of a line of JSON that the tests look at.
type entry struct {
	Msg, Request, Release, Kind, Actor, Subject, Method, Code, Path string
	Status, Bytes                                                   int
}

// logged waits for a line that has all the fields that are set in want.
func logged(t *testing.T, log func() string, want entry) {
	t.Helper()
	harness.Eventually(t, func() error {
		for line := range strings.Lines(log()) {
			var got entry
			if err := json.Unmarshal([]byte(line), &got); err != nil {
				return fmt.Errorf("%q is not JSON: %w", line, err)
			}
			if within(want.Msg, got.Msg) && within(want.Request, got.Request) && within(want.Release, got.Release) &&
				within(want.Kind, got.Kind) && within(want.Actor, got.Actor) && within(want.Subject, got.Subject) &&
				within(want.Method, got.Method) && within(want.Code, got.Code) && within(want.Path, got.Path) &&
				within(want.Status, got.Status) && within(want.Bytes, got.Bytes) {
				return nil
			}
		}
		return fmt.Errorf("no line has %+v:\n%s", want, log())
	})
}

func within[T comparable](want, got T) bool {
	var unset T
	return want == unset || want == got
}

func TestLogsFollowAPutAndSayWhoChangedWhat(t *testing.T) {
	t.Parallel()
	accessLog := filepath.Join(t.TempDir(), "access.log")
	flags := []string{"--log-format", "json", "--log-level", "debug", "--access-log", accessLog}
	c := harness.New(t, harness.Shape{
		Coordinators: []harness.Spec{{Flags: flags}},
		Nodes:        []harness.Spec{{IDC: "a", Flags: flags}, {IDC: "a", Flags: flags}, {IDC: "b", Flags: flags}},
	})
	coordinator, publisher := c.Coordinators()[0], c.CLI
	publisher.Token = run(t, c.CLI, "token", "create", "--role", "publisher")
	const name = `say "hi".txt`

	var put struct {
		ID string `json:"request_id"`
	}
	harness.Check(t, feeding(publisher, 1000).JSON(t.Context(), &put, "put", "-", name, "--private"))
	if put.ID == "" {
		t.Fatal("put shows no request ID")
	}
	logged(t, coordinator.Log, entry{Msg: "put began", Request: put.ID, Release: name})
	logged(t, coordinator.Log, entry{Msg: "call", Request: put.ID, Method: "/spate.Publisher/PutChunk"})
	logged(t, coordinator.Log, entry{Msg: "changed", Request: put.ID, Kind: "PUBLISH", Actor: tokenID(t, publisher), Subject: name})
	for _, d := range c.Daemons() {
		logged(t, d.Log, entry{Msg: "holding all of a put", Request: put.ID, Release: name})
	}
	if _, err := publisher.Run(t.Context(), "config", "set", "retain.versions", "1"); err == nil {
		t.Error("a publisher changed a setting")
	}
	logged(t, coordinator.Log, entry{Msg: "call failed", Method: "/spate.Admin/SetConfig", Code: "PermissionDenied"})

	link := run(t, publisher, "sign", name)
	request(t, http.DefaultClient, "GET "+link).is(t, http.StatusOK, "")
	access := func() string { return readFile(t, accessLog) }
	logged(t, access, entry{Method: http.MethodGet, Status: http.StatusFound})
	logged(t, access, entry{Method: http.MethodGet, Status: http.StatusOK, Bytes: 1000, Path: "/-/v/1/" + name})
	_, signature, _ := strings.Cut(link, "?")
	for _, d := range c.Daemons() {
		for _, secret := range []string{"spate1_", signature} {
			if strings.Contains(d.Log()+access(), secret) {
				t.Errorf("a log of %s has %q", d.Name, secret)
			}
		}
	}

	run(t, c.CLI, "rm", name)
	harness.Check(t, coordinator.Restart(t.Context()))
	record := changes(t, c.CLI, "remove")
	for _, want := range []entry{
		{Kind: "token_create", Actor: tokenID(t, c.CLI), Subject: tokenID(t, publisher)},
		{Kind: "publish", Actor: tokenID(t, publisher), Subject: name},
		{Kind: "remove", Actor: tokenID(t, c.CLI), Subject: name},
	} {
		if !slices.Contains(record, want) {
			t.Errorf("the record lacks %+v: %+v", want, record)
		}
	}
}

// changes returns what `spate watch --since 0` prints, up to a change of the last kind.
func changes(t *testing.T, cli harness.CLI, last string) (record []entry) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd, err := cli.Command(ctx, "watch", "--since", "0")
	harness.Check(t, err)
	out, err := cmd.StdoutPipe()
	harness.Check(t, err)
	watch, err := harness.Spawn(cmd)
	harness.Check(t, err)
	defer watch.Kill()
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var e entry
		harness.Check(t, json.Unmarshal(lines.Bytes(), &e))
		if record = append(record, e); e.Kind == last {
			break
		}
	}
	return record
}
