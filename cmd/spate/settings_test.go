package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"spate/internal/daemon"
	"spate/internal/name"
)

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	isolate(t)
	writeFile(t, "c.toml", `
data = "file"
name = "file"
http = "file:80"
admin = ""
public-url = ["http://file"]
trusted-proxy = ["10.1.2.3/8", "::1"]
`)
	t.Setenv("SPATE_CONFIG", "c.toml")
	t.Setenv("SPATE_DATA", "variable")
	t.Setenv("SPATE_NAME", "variable")
	t.Setenv("SPATE_PUBLIC_URL", "http://a, http://b")
	var cfg daemon.Config
	cmd := &cobra.Command{}
	(&app{}).daemonFlags(cmd, &cfg, nodePorts)
	check(t, cmd.ParseFlags([]string{"--data", "flag"}))
	check(t, fillFlags(cmd.Flags()))
	got := []string{cfg.Data, cfg.Name, cfg.HTTP, cfg.Admin, cfg.Listen, fmt.Sprint(cfg.PublicURLs), fmt.Sprint(cfg.TrustedProxies)}
	if want := []string{"flag", "variable", "file:80", "", ":7401", "[http://a http://b]", "[10.0.0.0/8 ::1/128]"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBadSettingsNameTheirSource(t *testing.T) {
	isolate(t)
	for text, want := range map[string]string{
		`public_url = "x"`:  `unknown key "public_url"`,
		`ftp = ":21"`:       `unknown key "ftp"`,
		`config = "x"`:      `unknown key "config"`,
		"[node]":            `unknown key "node"`,
		`data = ["a", "b"]`: "data: it takes one value",
		`admin = false`:     "admin: it takes a string",
		`quota = "lots"`:    `quota: "lots" is not a size`,
		"data = /srv":       "line 1",
	} {
		writeFile(t, "c.toml", text)
		expect(t, exitUsage, "node --config c.toml", "config file c.toml", want)
	}
	t.Setenv("SPATE_LOG_LEVEL", "loud")
	expect(t, exitUsage, "coordinator", "SPATE_LOG_LEVEL")
}

func TestTimesOfPromotion(t *testing.T) {
	now := time.Date(2030, 6, 1, 8, 0, 0, 0, time.FixedZone("CST", 8*3600))
	for _, s := range []string{"2h", "2030-06-01 10:00", "2030-06-01 10:00:00", "2030-06-01T02:00:00Z"} {
		if got, err := parseFuture(s, now); err != nil || got.Sub(now) != 2*time.Hour {
			t.Errorf("%s: got %s, %v", s, got, err)
		}
	}
	if _, err := parseFuture("2030-06-01 07:59", now); err == nil || !strings.Contains(err.Error(), "has passed") {
		t.Errorf("got %v", err)
	}
}

func TestDestinationOfPut(t *testing.T) {
	for _, test := range []struct {
		src, dest string
		tree      bool
		want      name.Path
	}{
		{"dir/a.zip", "", false, "a.zip"}, {"a.zip", "games/", false, "games/a.zip"}, {"a.zip", "/", false, "a.zip"},
		{"a.zip", "games/b", false, "games/b"}, {"build/", "", true, "build"}, {"build", "games/", true, "games"},
		{"build/.", "", true, "build"}, {"-", "a", false, "a"}, {"-", "games/", false, ""}, {"-", "", false, ""},
	} {
		if got, err := destination(test.src, test.dest, test.tree); got != test.want || (err == nil) != (got != "") {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}
