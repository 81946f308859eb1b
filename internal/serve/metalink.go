package serve

import (
	"cmp"
	"encoding/xml"
	"io"
	"mime"
	"net/http"

	"spate/internal/manifest"
)

const metalinkNodes = 16

// metalinkDocument is Metalink 4, RFC 5854, for one file.
type metalinkDocument struct {
	XMLName xml.Name     `xml:"urn:ietf:params:xml:ns:metalink metalink"`
	File    metalinkFile `xml:"file"`
}

type metalinkFile struct {
	Name string        `xml:"name,attr"`
	Size int64         `xml:"size"`
	Hash metalinkHash  `xml:"hash"`
	URLs []metalinkURL `xml:"url"`
}

type metalinkHash struct {
	Type string `xml:"type,attr"`
	Hex  string `xml:",chardata"`
}

type metalinkURL struct {
	Priority int    `xml:"priority,attr"`
	URL      string `xml:",chardata"`
}

func (x *exchange) metalink(s *subject, file *manifest.File) {
	bases := x.choose(s, file, metalinkNodes)
	if len(bases) == 0 {
		bases = []string{x.ownBase()}
	}
	described := metalinkFile{Name: string(s.Path.Base()), Size: file.Size, Hash: metalinkHash{"sha-256", file.SHA256.String()}}
	for i, base := range bases {
		described.URLs = append(described.URLs, metalinkURL{i + 1, base + s.fileURL()})
	}
	h := x.w.Header()
	h.Set("Content-Type", "application/metalink4+xml")
	// Otherwise a tool saves the document under the name meant for the file.
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": described.Name + ".meta4"}))
	h["X-Content-Type-Options"], h["Cache-Control"] = noSniff, noStore
	x.w.WriteHeader(http.StatusOK)
	_, _ = io.WriteString(&x.w, xml.Header)
	encoder := xml.NewEncoder(&x.w)
	encoder.Indent("", "  ")
	_ = encoder.Encode(metalinkDocument{File: described}) // fails only if the client left
}

// ownBase is this server's base URL, as the client knows it.
func (x *exchange) ownBase() string {
	host := cmp.Or(x.r.Host, x.w.conn.socket.LocalAddr().String()) // HTTP/1.0 needs no Host
	if x.secure {
		return "https://" + host
	}
	return "http://" + host
}
