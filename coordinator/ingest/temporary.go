package ingest

import (
	"regexp"

	"spate/internal/name"
)

// temporaryNames are the forms in which clients name a file until it is whole.
// Each captures the final name.
var temporaryNames = []*regexp.Regexp{
	regexp.MustCompile(`^\.in\.(.+)$`),
	regexp.MustCompile(`^(.+)\.[0-9a-z]{8}\.partial$`),
	regexp.MustCompile(`^(.+)\.(?:part|partial|filepart|tmp|temp|uploading)$`),
}

// standsFor is the name that path is probably a temporary name for, or "".
func standsFor(path name.Path) name.Path {
	for _, form := range temporaryNames {
		if m := form.FindStringSubmatch(string(path.Base())); m != nil {
			final, _ := name.Parse(string(path.Dir().Join(name.Path(m[1]))))
			return final
		}
	}
	return ""
}
