package manifest

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"spate/internal/chunk"
	"spate/internal/name"
	"spate/proto/pb"
)

const format = 1

// MaxEncodedSize bounds the stored form of a manifest.
const MaxEncodedSize = 1 << 30

// Encode returns the stored form of m. Equal manifests give equal bytes.
func (m *Manifest) Encode() ([]byte, error) {
	n := len(m.Files)
	out := &pb.Manifest{
		Format:       format,
		Chunks:       chunk.EncodeRefs(m.Chunks...),
		Paths:        make([]string, n),
		Digests:      make([]byte, 0, n*len(Digest{})),
		Executable:   make([]bool, n),
		ExtentCounts: make([]uint32, n),
		Extents:      make([]uint32, 0, 3*n),
	}
	for i := range m.Files {
		f := &m.Files[i]
		out.Paths[i], out.Executable[i], out.ExtentCounts[i] = string(f.Path), f.Executable, uint32(len(f.Extents))
		out.Digests = append(out.Digests, f.SHA256[:]...)
		for _, e := range f.Extents {
			out.Extents = append(out.Extents, e.Chunk, e.Offset, e.Length)
		}
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(out)
}

// Decode reads a stored manifest, and accepts only one that passes Check.
func Decode(b []byte) (*Manifest, error) {
	m, err := decode(b)
	if err == nil {
		err = m.Check()
	}
	if err != nil {
		return nil, fmt.Errorf("bad manifest: %w", err)
	}
	return m, nil
}

func decode(b []byte) (*Manifest, error) {
	var in pb.Manifest
	if err := proto.Unmarshal(b, &in); err != nil {
		return nil, err
	}
	if in.Format != format {
		return nil, fmt.Errorf("it has format %d, and this version of Spate reads format %d", in.Format, format)
	}
	n := len(in.Paths)
	if len(in.Digests) != n*len(Digest{}) || len(in.Executable) != n || len(in.ExtentCounts) != n || len(in.Extents)%3 != 0 {
		return nil, errors.New("its columns differ in length")
	}
	chunks, err := chunk.DecodeRefs(in.Chunks)
	if err != nil {
		return nil, err
	}
	extents := make([]Extent, len(in.Extents)/3)
	for i := range extents {
		extents[i] = Extent{Chunk: in.Extents[3*i], Offset: in.Extents[3*i+1], Length: in.Extents[3*i+2]}
	}
	m := &Manifest{Chunks: chunks, Files: make([]File, n)}
	for i := range m.Files {
		count := in.ExtentCounts[i]
		if int64(count) > int64(len(extents)) {
			return nil, errors.New("it has too few extents")
		}
		f := File{
			Path:       name.Path(in.Paths[i]),
			SHA256:     Digest(in.Digests[i*len(Digest{}):]),
			Executable: in.Executable[i],
			Extents:    extents[:count:count],
		}
		for _, e := range f.Extents {
			f.Size += int64(e.Length)
		}
		m.Files[i], extents = f, extents[count:]
	}
	if len(extents) > 0 {
		return nil, errors.New("it has too many extents")
	}
	return m, nil
}
