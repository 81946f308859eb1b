package link

// Listing is the JSON at a manifest URL, which may name a release, or a
// directory or a file in a tree.
type Listing struct {
	Name    string       `json:"name"` // the path in the URL
	Version uint64       `json:"version"`
	Tree    bool         `json:"tree"` // false when Name is a single file
	Size    int64        `json:"size"`
	Files   []ListedFile `json:"files"` // last, so that a server can stream it
}

// ListedFile is one file of a Listing.
type ListedFile struct {
	Path       string `json:"path"` // relative to a tree's Name; a single file's base name
	Size       int64  `json:"size"`
	SHA256     string `json:"sha256"` // in hex
	Executable bool   `json:"executable,omitempty"`
	URL        string `json:"url"` // what Versioned returns, with no signature
}
