//go:build linux

// Package harness drives the real spate binary as separate processes.
//
// Its core returns errors, so that programs can use it as well as tests. Such a
// program calls Cleanup before it exits; a test package calls Main instead.
// Every process that the harness starts dies with the program that started it.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

var (
	buildDir string // set by Binary, if it built anything
	binary   = sync.OnceValues(build)
)

// Binary returns the path of the program under test: $SPATE_BINARY, or else
// cmd/spate, built on first use, with the race detector if the caller has it.
func Binary() (string, error) { return binary() }

// Cleanup deletes what Binary built.
func Cleanup() {
	if buildDir != "" {
		os.RemoveAll(buildDir)
	}
}

// ModuleRoot returns the directory of go.mod.
func ModuleRoot() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module (run this inside it): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Race reports whether this program was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func build() (path string, err error) {
	if given := os.Getenv("SPATE_BINARY"); given != "" {
		return filepath.Abs(given)
	}
	if buildDir, err = os.MkdirTemp("", "spate-build-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "spate")
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", Race()), "-buildvcs=false", "-o", path, "spate/cmd/spate")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build spate: %w\n%s", err, out)
	}
	return path, nil
}
