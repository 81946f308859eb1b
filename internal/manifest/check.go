package manifest

import (
	"errors"
	"fmt"

	"spate/internal/chunk"
)

// Check says what is wrong with the shape of m. It reads no chunk.
func (m *Manifest) Check() error {
	if len(m.Files) == 0 {
		return errors.New("it has no files")
	}
	if len(m.Files) > MaxFiles {
		return fmt.Errorf("it has %d files; the limit is %d", len(m.Files), MaxFiles)
	}
	if m.IsTree() {
		if err := m.checkPaths(); err != nil {
			return err
		}
	}
	return m.checkExtents()
}

func (m *Manifest) checkPaths() error {
	for i := range m.Files {
		path := m.Files[i].Path
		if err := path.Check(); err != nil {
			return err
		}
		if i > 0 && m.Files[i-1].Path >= path {
			return fmt.Errorf("%q is out of order or listed twice", path)
		}
	}
	for i := range m.Files {
		dir := m.Files[i].Path.Dir()
		if i > 0 && dir == m.Files[i-1].Path.Dir() {
			continue
		}
		for above := range dir.Lineage() {
			if m.Find(above) != nil {
				return fmt.Errorf("%q is both a file and a directory", above)
			}
		}
	}
	return nil
}

func (m *Manifest) checkExtents() error {
	used := uint32(0) // chunks come in order of first use
	for i := range m.Files {
		f := &m.Files[i]
		if f.Size > MaxFileSize {
			return fmt.Errorf("file %q has %d bytes; the limit is %d", f.Path, f.Size, int64(MaxFileSize))
		}
		for _, e := range f.Extents {
			if e.Chunk > used || int(e.Chunk) >= len(m.Chunks) {
				return fmt.Errorf("file %q uses a chunk that is unlisted or out of order", f.Path)
			}
			if e.Length == 0 || uint64(e.Offset)+uint64(e.Length) > uint64(m.Chunks[e.Chunk].Size) {
				return fmt.Errorf("file %q has an extent outside its chunk", f.Path)
			}
			used = max(used, e.Chunk+1)
		}
	}
	seen := make(map[chunk.ID]struct{}, len(m.Chunks))
	for _, ref := range m.Chunks {
		seen[ref.ID] = struct{}{}
	}
	if int(used) != len(m.Chunks) || len(seen) != len(m.Chunks) {
		return errors.New("it lists a chunk twice, or one that no file uses")
	}
	return nil
}
