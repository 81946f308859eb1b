//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30

	payloadName = "payload" // the base name of every payload and every copy
)

// A payload is a file or a tree to deliver.
type payload struct {
	path     string
	files    []string // relative to path; a lone file is "."
	size     int64
	previous *payload // what every node holds beforehand, if anything
}

// A recipe makes a payload at a path.
type recipe func(o *options, path string) (*payload, error)

// noise is an endless stream that is the same in every run for one seed.
func noise(seed string) *rand.ChaCha8 {
	var key [32]byte
	copy(key[:], seed)
	return rand.NewChaCha8(key)
}

func (p *payload) add(file string, content io.Reader) error {
	f, err := create(filepath.Join(p.path, file))
	if err != nil {
		return err
	}
	n, err := io.Copy(f, content)
	p.files, p.size = append(p.files, file), p.size+n
	return errors.Join(err, f.Close())
}

func create(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	return os.Create(path)
}

// randomFile's files of different sizes have no bytes in common.
func randomFile(size int) recipe {
	return func(o *options, path string) (*payload, error) {
		p := &payload{path: path}
		return p, p.add(".", io.LimitReader(noise(fmt.Sprint("file", size)), int64(o.scale.of(size))))
	}
}

func randomTree(files int, size int64) recipe {
	return func(o *options, path string) (*payload, error) {
		p, content := &payload{path: path}, noise("tree")
		for i := range o.scale.of(files) {
			if err := p.add(fmt.Sprintf("%04d/%06d.bin", i/100, i), io.LimitReader(content, size)); err != nil {
				return nil, err
			}
		}
		return p, nil
	}
}

// mixedTree has files of all sizes from 1 KiB to 4 MiB, most of them small. Every
// other one is hexadecimal text, which shrinks to half.
func mixedTree(files int) recipe {
	return func(o *options, path string) (*payload, error) {
		p, content := &payload{path: path}, noise("mixed")
		for i, sizes := 0, rand.New(content); i < o.scale.of(files); i++ {
			data := make([]byte, int(kib*math.Pow(4096, math.Pow(sizes.Float64(), 3))))
			_, _ = content.Read(data) // It never fails.
			if i%2 == 1 {
				data = hex.AppendEncode(nil, data[:len(data)/2])
			}
			if err := p.add(fmt.Sprintf("%03d/%05d.dat", i/100, i), bytes.NewReader(data)); err != nil {
				return nil, err
			}
		}
		return p, nil
	}
}

// copyTree copies a directory's regular files. At a scale below 1 it takes that
// share of them, by name, so that two releases keep the same files.
func copyTree(from, path string, share scale) (*payload, error) {
	p := &payload{path: path}
	err := fs.WalkDir(os.DirFS(from), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || scale(crc32.ChecksumIEEE([]byte(file))) >= share*(1<<32) {
			return err
		}
		f, err := os.Open(filepath.Join(from, file))
		if err != nil {
			return err
		}
		defer f.Close()
		return p.add(file, f)
	})
	if err == nil && p.size == 0 {
		err = fmt.Errorf("%s has no files to take", from)
	}
	return p, err
}

func goRoot() (string, error) {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	return strings.TrimSpace(string(out)), err
}

func goToolchain(o *options, path string) (*payload, error) {
	root, err := goRoot()
	if err != nil {
		return nil, err
	}
	return copyTree(root, path, o.scale)
}

// beside is the path for a second payload of one scenario.
func beside(path, label string) string { return filepath.Join(path, "..", "..", label, payloadName) }

func twoReleases(o *options, path string) (*payload, error) {
	if o.oldDir == "" || o.newDir == "" {
		return nil, errors.New("name two directories with -old and -new")
	}
	p, err := copyTree(o.newDir, path, o.scale)
	if err != nil {
		return nil, err
	}
	p.previous, err = copyTree(o.oldDir, beside(path, "old"), o.scale)
	return p, err
}

// toolchainTar archives this machine's compilers, then other programs, until it has 1 GiB.
func toolchainTar(o *options, path string) (*payload, error) {
	root, err := goRoot()
	if err != nil {
		return nil, err
	}
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	archive, missing := tar.NewWriter(f), int64(o.scale.of(gib))
	for _, dir := range []string{root, "/usr/lib/gcc", "/usr/lib/jvm", "/usr/bin", "/usr/libexec", "/usr/share"} {
		if missing, err = archiveUpTo(archive, dir, missing); err != nil {
			return nil, err
		}
	}
	if missing > 0 {
		return nil, fmt.Errorf("this machine's toolchains are %d MiB short: lower -scale", missing/mib)
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	return &payload{path: path, files: []string{"."}, size: size}, err
}

// archiveUpTo skips what it cannot read, and returns how many bytes are still missing.
func archiveUpTo(archive *tar.Writer, dir string, missing int64) (int64, error) {
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if missing <= 0 {
			return fs.SkipAll
		}
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return nil
		}
		if err := archive.WriteHeader(&tar.Header{Name: file[1:], Size: int64(len(data)), Mode: 0o644}); err != nil {
			return err
		}
		missing -= int64(len(data))
		_, err = archive.Write(data)
		return err
	})
	return missing, err
}
