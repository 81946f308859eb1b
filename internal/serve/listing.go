package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"spate/internal/link"
	"spate/internal/manifest"
)

// listingBatch is how much of a listing is gathered for each write.
const listingBatch = 32 << 10

// list answers a manifest URL.
func (x *exchange) list(s *subject) {
	files := s.manifest.Under(s.target.Path)
	if len(files) == 0 {
		x.miss(x.cfg.Catalog.State())
		return
	}
	etag := fmt.Sprintf(`"%d-%.12x"`, s.version(), s.target.Version.Content.GetSha256())
	h := x.w.Header()
	h.Set("Etag", etag)
	h["Cache-Control"], h["Access-Control-Expose-Headers"] = s.cacheControl(x.now), exposedHeaders
	if known := strings.Join(x.r.Header["If-None-Match"], ","); known == "*" || strings.Contains(known, etag) {
		x.w.WriteHeader(http.StatusNotModified)
		return
	}
	h.Set("Content-Type", "application/json")
	h["X-Content-Type-Options"] = noSniff
	x.w.WriteHeader(http.StatusOK)
	if x.r.Method == http.MethodGet {
		x.writeListing(s, files)
	}
}

// writeListing streams a link.Listing, one file to a line. Encoding these types
// into a buffer cannot fail.
func (x *exchange) writeListing(s *subject, files []manifest.File) {
	listing := link.Listing{
		Name: string(s.Path), Version: uint64(s.version()), Tree: files[0].Path != s.target.Path,
		Size: (&manifest.Manifest{Files: files}).Size(), Files: []link.ListedFile{},
	}
	var batch bytes.Buffer
	encoder := json.NewEncoder(&batch)
	_ = encoder.Encode(listing)
	const end = "]}\n"
	batch.Truncate(batch.Len() - len(end))
	var listed link.ListedFile
	for i := range files {
		if i > 0 {
			batch.WriteByte(',')
		}
		listed = s.listed(&files[i])
		_ = encoder.Encode(&listed)
		if batch.Len() >= listingBatch {
			if _, err := batch.WriteTo(x); err != nil {
				return
			}
		}
	}
	batch.WriteString(end)
	_, _ = batch.WriteTo(x)
}

func (s *subject) listed(f *manifest.File) link.ListedFile {
	rel, _ := f.Path.Rel(s.target.Path)
	path := s.Path.Join(rel)
	if rel == "" {
		rel = path.Base()
	}
	return link.ListedFile{
		Path: string(rel), Size: f.Size, SHA256: f.SHA256.String(), Executable: f.Executable,
		URL: link.Versioned(path, s.version()),
	}
}
