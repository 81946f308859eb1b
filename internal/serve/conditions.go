package serve

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"spate/internal/name"
	"spate/proto/pb"
)

// maxRanges bounds the work of one request. With more it gets the whole file.
const maxRanges = 256

func conditional(h http.Header) bool {
	for key := range h {
		if key == "Range" || strings.HasPrefix(key, "If-") {
			return true
		}
	}
	return false
}

// serveConditional leaves ranges and conditions to http.ServeContent, but first
// takes out of the request what that would get wrong.
func (d *download) serveConditional(v *pb.Version) {
	h := d.r.Header
	if ranges := h.Get("Range"); ranges != "" {
		h.Set("Range", d.usableRanges(ranges))
	}
	if d.ambiguous(h.Get("If-Modified-Since"), v) {
		h.Del("If-Modified-Since")
	}
	if d.ambiguous(h.Get("If-Range"), v) {
		h.Del("Range")
	}
	if d.ambiguous(h.Get("If-Unmodified-Since"), v) && h.Get("If-Match") == "" {
		d.intended = http.StatusPreconditionFailed
		return
	}
	reader := d.body // for several ranges, another goroutine reads it
	http.ServeContent(d, d.r, "", v.CreatedAt.AsTime(), io.NewSectionReader(&reader, 0, d.body.size))
}

// usableRanges returns the Range header to obey, or "" for the whole file.
func (d *download) usableRanges(ranges string) string {
	unit, list, _ := strings.Cut(ranges, "=")
	if d.r.Method != http.MethodGet || !strings.EqualFold(unit, "bytes") || strings.Count(list, ",") >= maxRanges || d.body.size == 0 {
		return ""
	}
	if unit == "bytes" && !strings.Contains(list, "-0") {
		return ranges
	}
	// A suffix of no bytes cannot be satisfied. ServeContent would send it, as a
	// range that ends before it starts.
	const pastAnyEnd = "9223372036854775807-"
	specs := strings.Split(list, ",")
	for i, spec := range specs {
		if length, suffix := strings.CutPrefix(strings.TrimSpace(spec), "-0"); suffix && strings.Trim(length, "0") == "" {
			specs[i] = pastAnyEnd
		}
	}
	return "bytes=" + strings.Join(specs, ",")
}

// ambiguous reports whether a client that gives this date may have another
// version than v, although v is no newer. A rollback makes an older date current,
// and two versions can be made in one second.
func (x *exchange) ambiguous(date string, v *pb.Version) bool {
	if date == "" {
		return false
	}
	at, err := http.ParseTime(date)
	if made := v.CreatedAt.GetSeconds(); err != nil || at.Unix() != made {
		return err == nil && at.Unix() > made && at.Unix() <= v.LiveAt.GetSeconds()
	}
	for other := range x.cfg.Catalog.State().Versions(name.Path(v.Release)) {
		switch made := other.CreatedAt.GetSeconds(); {
		case made < at.Unix(): // as are all that follow
			return false
		case made == at.Unix() && other.LiveAt != nil && !slices.Equal(other.Content.Sha256, v.Content.Sha256):
			return true
		}
	}
	return false
}
