//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"spate/e2e/harness"
)

func TestGetFetchesOneVersionOfAFileOrATree(t *testing.T) {
	s := shared(t)
	old, data := random("old", mib), random("get", 2*chunkSize+3)
	s.putFile(old, "get/file.bin")
	s.putFile(data, "get/file.bin")
	first := sampleTree("get")
	second := first.with("readme.txt", two).with("added", three)
	s.put(s.dir(first), "get/tree")
	s.put(s.dir(second), "get/tree")

	s.cli.Home = t.TempDir()
	s.run("get", "get/file.bin")
	s.check(fileHolds(filepath.Join(s.cli.Home, "file.bin"), data))

	out := t.TempDir()
	s.run("get", "get/file.bin", filepath.Join(out, "old"), "--version", "1")
	s.as("").run("get", s.URL("get/file.bin"), filepath.Join(out, "public"))
	s.dirHolds(out, tree{"old": old, "public": data})

	out = filepath.Join(t.TempDir(), "tree")
	s.run("get", "get/tree", out, "--version", "1")
	s.dirHolds(out, first)

	right := filepath.Join(out, "bin/game")
	before := s.stat(right)
	s.write(filepath.Join(out, "data/deep/er/leaf"), random("damage of the same size", 10))
	s.as("").run("get", s.URL("get/tree"), out)
	s.dirHolds(out, second)
	if after := s.stat(right); !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
		t.Error("a file that was already right was written again")
	}

	s.refuses("get/missing", "get", "get/missing", filepath.Join(out, "missing"))
	s.dirHolds(out, second)
}

func TestGetNeverFollowsALinkOutOfItsDirectory(t *testing.T) {
	s := shared(t)
	s.put(s.dir(sampleTree("escape")), "escape/tree")
	out, outside := t.TempDir(), s.dir(tree{"precious": one})
	s.check(os.Symlink(outside, filepath.Join(out, "bin")))
	s.check(os.Symlink(filepath.Join(outside, "precious"), filepath.Join(out, "readme.txt")))

	// It may refuse, or replace the links.
	if _, err := s.try("get", "escape/tree", out); errors.Is(err, harness.ErrCrash) {
		t.Fatal(err)
	}
	s.dirHolds(outside, tree{"precious": one})
}

func TestGetUsesSeveralNodesAndOutlivesOne(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 3))
	data := random("resume", 8*chunkSize)
	s.putFile(data, "big.bin")
	s.settle()

	s.run("get", "big.bin", filepath.Join(t.TempDir(), "whole"))
	s.eventually(func() error {
		if nodes := s.release("big.bin").ByNode; len(nodes) < 2 {
			return fmt.Errorf("the file came from %v", nodes)
		}
		return nil
	})

	s.Nodes()[0].Kill()
	dir := t.TempDir()
	s.run("get", "big.bin", filepath.Join(dir, "out"))
	s.dirHolds(dir, tree{"out": data})
}

func TestInterruptedGetResumes(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	data := random("interrupted", 8*chunkSize)
	node := s.Nodes()[0]

	// The node's public URL is a proxy that hangs after some requests.
	const allowed = 10
	var begun, answered atomic.Int64
	var mended atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: node.HTTPAddress()})
	proxy.Transport, proxy.ErrorLog = transport, log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			if begun.Add(1) > allowed && !mended.Load() {
				<-r.Context().Done()
				return
			}
			defer answered.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	node.Flags = []string{"--public-url", front.URL}
	s.check(node.Restart(t.Context()))
	s.settle()
	s.putFile(data, "big.bin")

	dir := t.TempDir()
	out := filepath.Join(dir, "out")
	get := s.start("get", "big.bin", out)
	s.eventually(func() error {
		if answered.Load() < allowed || begun.Load() <= allowed {
			return fmt.Errorf("%d of %d requests have been answered", answered.Load(), begun.Load())
		}
		return nil
	})
	get.Kill()
	if _, err := os.Stat(out); err == nil {
		t.Error("a partial download has the final name")
	}

	mended.Store(true)
	var got struct{ Fetched int }
	s.json(&got, "get", "big.bin", out)
	if got.Fetched == 0 || got.Fetched >= len(data) {
		t.Errorf("the second get fetched %d of %d bytes", got.Fetched, len(data))
	}
	s.dirHolds(dir, tree{"out": data})
}
