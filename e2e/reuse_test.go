//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"spate/e2e/harness"
)

func TestUpdatesCostOnlyWhatChanged(t *testing.T) {
	s := own(t, harness.Grid(1, 2, 1))
	const name, edit = "games/client-1.0.zip", 32 * kib
	data := random(name, 4*chunkSize)
	s.costs(len(data), len(data)+overhead, func() { s.putFile(data, name) })

	// cheap checks the upload and each node's disk as well as the IDCs' links.
	cheap := func(s site, most int, put func() receipt) {
		s.t.Helper()
		node := s.Nodes()[0]
		held := chunksOf(node)
		s.costs(0, most, func() {
			if r := put(); r.Uploaded > int64(most) {
				s.t.Errorf("%d bytes were uploaded, want at most %d", r.Uploaded, most)
			}
		})
		s.keeps(node, held)
		if grown := chunksOf(node).size() - held.size(); grown > most {
			s.t.Errorf("the node's chunks grew by %d bytes, want at most %d", grown, most)
		}
	}

	s.step("identical content", func(s site) {
		cheap(s, 0, func() receipt { return s.putFile(data, name) })
	})
	s.step("an insert, a cut and an overwrite", func(s site) {
		data = slices.Concat(data[:3*mib+7], random("insert", edit), data[3*mib+7:])
		data = slices.Delete(data, 12*mib+1, 12*mib+1+edit)
		copy(data[27*mib:], random("overwrite", edit))
		cheap(s, len(data)/50, func() receipt { return s.putFile(data, name) })
		s.serves(name, data)
	})
	s.step("stdin", func(s site) {
		data = slices.Concat(random("prefix", edit), data)
		cheap(s, len(data)/50, func() receipt { return s.feeding(data).put("-", name) })
		s.serves(name, data)
	})
	s.step("a new name beside the old one", func(s site) {
		data = append(data, "1.1"...)
		cheap(s, len(data)/50, func() receipt { return s.putFile(data, "games/client-1.1.zip") })
		s.serves("games/client-1.1.zip", data)
	})
	s.step("a base in another folder", func(s site) {
		cheap(s, len(data)/50, func() receipt { return s.putFile(data, "mirror/copy.zip", "--base", name) })
		s.serves("mirror/copy.zip", data)
	})
	s.step("renamed files in a tree", func(s site) {
		before, after := tree{}, tree{}
		for i := range 40 {
			before[fmt.Sprintf("old/%d.pak", i)] = random(fmt.Sprint("pak", i), 100*kib+i)
			after[fmt.Sprintf("new/%d.pak", 40-i)] = before[fmt.Sprintf("old/%d.pak", i)]
		}
		held := chunksOf(s.Nodes()[0])
		s.put(s.dir(before), "trees/game")
		if made := len(chunksOf(s.Nodes()[0])) - len(held); made > 2 {
			s.t.Errorf("40 small files became %d chunks", made)
		}
		cheap(s, overhead, func() receipt { return s.put(s.dir(after), "trees/game") })
		s.servesTree("trees/game", after)
		s.hides("trees/game/old/0.pak")
	})
	s.step("rollback", func(s site) {
		s.costs(0, 0, func() { s.run("rollback", "trees/game") })
		s.serves("trees/game/old/0.pak", random("pak0", 100*kib))
	})
}

func TestInterruptedPutCarriesOn(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 1))
	data := random("interrupted", 4*chunkSize)

	s.costs(len(data), len(data)+len(data)/50, func() {
		put, _ := s.beginPut("big.bin", data[:3*chunkSize])
		s.awaitStored(2*chunkSize, 3*chunkSize, s.Daemons()...)
		put.Kill()
		s.hides("big.bin")
		if r := s.putFile(data, "big.bin"); r.Uploaded == 0 || r.Uploaded > 2*chunkSize+mib {
			t.Errorf("two of four chunks had arrived, and the second put uploaded %d bytes", r.Uploaded)
		}
	})
	s.serves("big.bin", data)
}

func TestCompressibleBytesEnterAnIDCCompressed(t *testing.T) {
	s := own(t, harness.Grid(1, 1, 2))
	var text []byte
	for i := 0; len(text) < chunkSize+mib; i++ {
		text = fmt.Appendf(text, "line %d of a log that says much the same each time\n", i)
	}
	s.costs(1, len(text)/4, func() { s.putFile(text, "big.log") })
	s.serves("big.log", text)
}

func TestDryRunTellsTheCostAndChangesNothing(t *testing.T) {
	s := own(t, harness.Grid(1, 2, 1))
	files := tree{"same": random("same", 4*mib), "edited": []byte("one"), "dropped": []byte("bye")}
	s.put(s.dir(files), "game")
	next := files.with("edited", []byte("two")).with("fresh", random("fresh", mib))
	delete(next, "dropped")

	held := chunksOf(s.Coordinators()[0])
	s.costs(0, 0, func() {
		s.mentions(s.run("put", s.dir(next), "game", "--dry-run"), "fresh", "edited", "dropped", `idc1.*1\.0 MiB`, `idc2.*1\.0 MiB`)
	})
	if got := s.versions("game"); len(got) != 1 || len(chunksOf(s.Coordinators()[0])) != len(held) {
		t.Errorf("the dry run left chunks, or the versions %v", got)
	}
	s.servesTree("game", files)
}
