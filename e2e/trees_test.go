//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"spate/e2e/harness"
)

func sampleTree(seed string) tree {
	return tree{
		"readme.txt":        []byte(seed),
		"empty":             {},
		"bin/game":          random(seed+"game", 300*kib),
		"data/关卡 1.pak":     random(seed+"level", 200*kib),
		"data/deep/er/leaf": random(seed+"leaf", 10),
	}
}

func TestTreeGoesLiveWithItsManifest(t *testing.T) {
	s := shared(t)
	files := sampleTree("whole").with("data/large.pak", random("large", chunkSize+5))
	dir := s.dir(files)
	s.check(os.Symlink("bin/game", filepath.Join(dir, "start")))
	files["start"] = files["bin/game"]

	r := s.put(dir, "whole/game")
	s.servesTree("whole/game", files)
	s.hides("whole/game/missing", "whole/gam")

	for _, d := range s.Daemons() {
		listing, err := readManifest(d.URL("-/manifest/whole/game"))
		s.check(err)
		if listing.Version != r.Version || len(listing.Files) != len(files) {
			t.Fatalf("%s has the manifest %+v", d.Name, listing)
		}
		for _, f := range listing.Files {
			if want := files[f.Path]; f.Size != int64(len(want)) || f.SHA256 != digest(want) {
				t.Errorf("%s lists %+v", d.Name, f)
			}
		}
	}
}

func TestTreesWithOddFilesAreRefusedNamingThem(t *testing.T) {
	s := shared(t)
	outside := s.file([]byte("not in the tree"))
	for name, create := range map[string]func(path string) error{
		"outward":  func(path string) error { return os.Symlink(outside, path) },
		"dangling": func(path string) error { return os.Symlink("nothing", path) },
		"to-dir":   func(path string) error { return os.Symlink("bin", path) },
		"fifo":     func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		dir := s.dir(sampleTree("odd"))
		s.check(create(filepath.Join(dir, name)))
		s.refuses(name, "put", dir, "odd/game")
	}
	s.refuses("empty|no files", "put", t.TempDir(), "odd/game")
	s.hides("odd/game/readme.txt")
}

func TestReleasesDoNotNest(t *testing.T) {
	s := shared(t)
	live := sampleTree("live")
	s.put(s.dir(live), "nest/game")
	s.put(s.dir(sampleTree("staged")), "nest/game", "--stage")

	s.step("files put under a tree all join its live version", func(s site) {
		var puts []*harness.Job
		for _, path := range []string{"one.txt", "data/two.txt", "readme.txt"} {
			live[path] = []byte("new " + path)
			puts = append(puts, s.start("put", s.file(live[path]), "nest/game/"+path))
		}
		s.finish(puts...)
		s.servesTree("nest/game", live)
	})

	s.step("a tree over separate releases is refused", func(s site) {
		s.putFile([]byte("tool"), "nest/tool.exe")
		s.refuses(`(?s)nest/game.*nest/tool\.exe`, "put", s.dir(live), "nest")
		s.serves("nest/tool.exe", []byte("tool"))
	})

	s.step("nothing goes under a file", func(s site) {
		s.refuses(`nest/tool\.exe`, "put", s.file(nil), "nest/tool.exe/inner")
	})
}

func TestTreeThatLosesMoreThanHalfStaysStaged(t *testing.T) {
	s := shared(t)
	files := sampleTree("half")
	fewFiles := tree{"bin/game": files["bin/game"], "data/关卡 1.pak": files["data/关卡 1.pak"]}
	fewBytes := files.with("bin/game", []byte("stub"))
	s.put(s.dir(files), "half/game")

	s.refuses("staged", "put", s.dir(fewFiles), "half/game")
	s.refuses("staged", "put", s.dir(fewBytes), "half/game")
	s.servesTree("half/game", files)

	s.run("promote", "half/game", "3")
	s.servesTree("half/game", fewBytes)
}

func TestLauncherNeverSeesTwoVersions(t *testing.T) {
	s := shared(t)
	const name = "launcher/game"
	s.put(s.dir(sampleTree("0")), name)

	var seen sync.Map
	launch := func(server *harness.Daemon) error {
		listing, err := readManifest(server.URL("-/manifest/" + name))
		if err != nil {
			return err
		}
		want := sampleTree(number(listing.Version - 1))
		for _, f := range listing.Files {
			if f.SHA256 != digest(want[f.Path]) {
				return fmt.Errorf("the manifest of version %d has another version's %s", listing.Version, f.Path)
			}
			if err := gives(s.URL(versioned(listing.Version, name+"/"+f.Path)), want[f.Path]); err != nil {
				return err
			}
		}
		seen.Store(listing.Version, true)
		return nil
	}

	ctx, stop := context.WithCancel(t.Context())
	launchers, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		s.check(launchers.Wait())
	}()
	for _, server := range s.Daemons()[:2] {
		launchers.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = launch(server)
			}
			return err
		})
	}
	for i := range uint64(12) {
		version := s.put(s.dir(sampleTree(number(i+1))), name).Version
		s.check(harness.Until(ctx, func() error {
			if _, ok := seen.Load(version); !ok {
				return fmt.Errorf("no launcher has seen version %d", version)
			}
			return nil
		}))
	}
}
