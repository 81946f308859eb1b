package manifest

import (
	"crypto/sha256"
	"fmt"

	"spate/internal/name"
)

// Graft returns the tree m with sub, a file or a tree, in place of whatever was
// at path.
func (m *Manifest) Graft(path name.Path, sub *Manifest) (*Manifest, error) {
	for dir := range path.Dir().Lineage() {
		if m.Find(dir) != nil {
			return nil, fmt.Errorf("%q is a file in the live version, so nothing can go under it", dir)
		}
	}
	if !sub.IsTree() && m.Find(path) == nil && len(m.Under(path)) > 0 {
		return nil, fmt.Errorf("%q is a directory in the live version; end the name with / to put a file into it", path)
	}
	var b Builder
	rest := m.Files
	keepBefore := func(limit name.Path) {
		for ; len(rest) > 0 && (limit == "" || rest[0].Path < limit); rest = rest[1:] {
			if !rest[0].Path.Within(path) {
				b.Add(rest[0], m.Chunks)
			}
		}
	}
	for _, f := range sub.Files {
		f.Path = path.Join(f.Path)
		keepBefore(f.Path)
		b.Add(f, sub.Chunks)
	}
	keepBefore("")
	return b.Manifest(), nil
}

// Digest identifies the content of m. For a file it is the file's SHA-256. For
// a tree it is the SHA-256 of the lines "DIGEST  PATH\n" in order of path.
func (m *Manifest) Digest() Digest {
	if !m.IsTree() {
		return m.Files[0].SHA256
	}
	h := sha256.New()
	for i := range m.Files {
		fmt.Fprintf(h, "%s  %s\n", m.Files[i].SHA256, m.Files[i].Path)
	}
	return Digest(h.Sum(nil))
}

// Difference is how one manifest's files differ from an older one's.
type Difference struct {
	Added, Changed, Removed []name.Path
	Unchanged               int
}

// Compare lists how m differs from old, which may be nil.
func (m *Manifest) Compare(old *Manifest) Difference {
	var d Difference
	var was []File
	if old != nil {
		was = old.Files
	}
	for i := range m.Files {
		f := &m.Files[i]
		for ; len(was) > 0 && was[0].Path < f.Path; was = was[1:] {
			d.Removed = append(d.Removed, was[0].Path)
		}
		if len(was) == 0 || was[0].Path != f.Path {
			d.Added = append(d.Added, f.Path)
			continue
		}
		if was[0].SHA256 == f.SHA256 && was[0].Executable == f.Executable {
			d.Unchanged++
		} else {
			d.Changed = append(d.Changed, f.Path)
		}
		was = was[1:]
	}
	for i := range was {
		d.Removed = append(d.Removed, was[i].Path)
	}
	return d
}
