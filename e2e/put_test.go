//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"spate/e2e/harness"
	"spate/internal/manifest"
)

func TestSizesAroundAChunk(t *testing.T) {
	s := shared(t)
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1} {
		name := fmt.Sprintf("sizes/%d", size)
		data := random(name, size)
		s.putFile(data, name)
		s.serves(name, data)
		if r := s.feeding(data).put("-", name+".stdin"); r.SHA256 != digest(data) {
			t.Errorf("%d bytes from stdin have the SHA-256 %s", size, r.SHA256)
		}
		s.check(gives(s.URL(name+".stdin"), data))
	}
}

func TestAwkwardNames(t *testing.T) {
	s := shared(t)
	longest := strings.Repeat("n", 1024-len("names/"))
	for _, base := range []string{
		"two words.zip", "a+b.deb", "100%.bin", "%2e%2e%2f", "c#.txt", "what?.txt", "a;b,c&d=e",
		`"double" 'single'.txt`, "客户端/安装包.exe", "index.html", "a..b", `<b>\.txt`, longest,
	} {
		name, data := "names/"+base, []byte(base)
		r := s.putFile(data, name)
		s.check(gives(r.URL, data))
		s.serves(name, data)
		s.serves(versioned(r.Version, name), data)
		out := filepath.Join(t.TempDir(), "out")
		s.run("get", r.URL, out)
		s.check(fileHolds(out, data))
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	s := shared(t)
	source := s.file([]byte("x"))
	for name, why := range map[string]string{
		"bad/../up":                        `"\.\."`,
		"bad/new\nline":                    "control character",
		"bad/escape\x1b[2J":                "control character",
		"bad/" + strings.Repeat("n", 1021): "1,?024",
		"-/v/1/bad":                        "reserved",
	} {
		s.refuses(why, "put", "--", source, name)
	}
	if listed := s.run("ls", "bad"); strings.Contains(listed, "bad/") {
		t.Errorf("a refused put left %s", listed)
	}
}

func TestDestinationDefaultsToTheSourcesName(t *testing.T) {
	s := shared(t)
	data := []byte("named after its source")
	source := filepath.Join(s.dir(tree{"unnamed.txt": data}), "unnamed.txt")
	s.run("put", source)
	s.serves("unnamed.txt", data)
	printed := s.run("put", source, "into/")
	s.serves("into/unnamed.txt", data)
	s.mentions(printed, s.URL("into/unnamed.txt"), s.URL("-/v/1/into/unnamed.txt"), digest(data), "idc1", "idc2")
}

func TestTwoPutsAtOnce(t *testing.T) {
	s := shared(t)
	a, b := random("a", chunkSize+kib), random("b", chunkSize+kib)

	s.step("of the same name", func(s site) {
		s.finish(s.start("put", s.file(a), "twice/name"), s.start("put", s.file(b), "twice/name"))
		first, second := a, b
		if gives(s.URL("twice/name"), a) == nil {
			first, second = b, a
		}
		s.serves("twice/name", second)
		s.serves("-/v/2/twice/name", second)
		s.serves("-/v/1/twice/name", first)
	})

	s.step("of the same bytes", func(s site) {
		data := random("same", chunkSize+kib)
		source := s.file(data)
		s.finish(s.start("put", source, "twice/one"), s.start("put", source, "twice/other"))
		s.serves("twice/one", data)
		s.serves("twice/other", data)
	})
}

func TestPutChecksTheExpectedHash(t *testing.T) {
	s := shared(t)
	data := random("hashed", mib)
	s.refuses("sha-?256", "put", s.file(data), "hashed/file", "--sha256", digest(nil))
	s.hides("hashed/file")
	s.putFile(data, "hashed/file", "--sha256", digest(data))
	s.serves("hashed/file", data)
}

func TestFileOverTheLimitIsRefusedUpFront(t *testing.T) {
	s := shared(t)
	sparse := s.file(nil)
	if err := os.Truncate(sparse, manifest.MaxFileSize+1); err != nil {
		harness.Unable(t, "this file system has no such large sparse files: "+err.Error())
	}
	s.refuses("limit", "put", sparse, "huge/file")
}

func TestSourceThatChangesIsNeverPublishedAsAMixture(t *testing.T) {
	s := shared(t)
	source := s.file(random("changing", 2*chunkSize))
	f, err := os.OpenFile(source, os.O_WRONLY, 0)
	s.check(err)
	defer f.Close()

	put := s.start("put", source, "changing/file")
	for i := int64(0); put.Running(); i++ {
		_, err := f.WriteAt(fmt.Append(nil, i), i%2*chunkSize)
		s.check(err)
		time.Sleep(100 * time.Microsecond) // paces the writer
	}
	r, err := put.Result()
	if err == nil {
		t.Fatal("the put succeeded")
	}
	s.mentions(r.Stderr, "changed")
	s.hides("changing/file")
}

func TestListingPagesThroughALargeTree(t *testing.T) {
	s := shared(t)
	files := tree{}
	for i := range 2500 {
		files[fmt.Sprintf("d%d/f%04d", i%7, i)] = fmt.Append(nil, i)
	}
	s.put(s.dir(files), "paged/tree")
	listed := regexp.MustCompile(`d\d/f\d{4}`).FindAllString(s.run("ls", "paged/tree"), -1)
	slices.Sort(listed)
	if !slices.Equal(listed, slices.Sorted(maps.Keys(files))) {
		t.Errorf("ls lists %d files, want each of %d once", len(listed), len(files))
	}
}
