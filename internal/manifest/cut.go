package manifest

import "spate/internal/name"

// Sub returns the file or the directory at path as a manifest of its own.
func (m *Manifest) Sub(path name.Path) *Manifest {
	var b Builder
	for _, f := range m.Under(path) {
		f.Path, _ = f.Path.Rel(path)
		b.Add(f, m.Chunks)
	}
	return b.Manifest()
}

// Without returns the tree m less the file or the directory at path.
func (m *Manifest) Without(path name.Path) *Manifest {
	var b Builder
	for _, f := range m.Files {
		if !f.Path.Within(path) {
			b.Add(f, m.Chunks)
		}
	}
	return b.Manifest()
}
