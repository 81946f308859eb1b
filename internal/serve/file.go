package serve

import (
	"bufio"
	"io"
	"net/http"
	"strconv"

	"spate/internal/cluster"
	"spate/internal/manifest"
	"spate/proto/pb"
)

// countAfter is how much of a file's start makes a response a download. Resumes
// and the other parts of a split download start later, and probes stop sooner.
const countAfter = 1 << 20

var (
	byteRanges     = []string{"bytes"}
	exposedHeaders = []string{"Accept-Ranges, Content-Range, Digest, ETag, Repr-Digest"}
)

// download is the response for a file. It is also the ResponseWriter given to
// http.ServeContent, and holds the status back until the first bytes are in
// hand, so that a failure to get them can still be a 503.
type download struct {
	*exchange
	body     body
	intended int   // the status to send
	err      error // why the body fell short
	counted  int64 // 1 if this response is a download
}

func (x *exchange) serveFile(s *subject, file *manifest.File) {
	version := s.target.Version
	h := x.w.Header()
	setMediaType(h, s.Path)
	setDigests(h, file.SHA256)
	h["Etag"] = []string{`"` + file.SHA256.String() + `"`}
	h["Cache-Control"], h["Access-Control-Expose-Headers"] = s.cacheControl(x.now), exposedHeaders

	defer x.cfg.Content.Pin(cluster.ContentID(version.Id))()
	x.meter.open.Add(1)
	defer x.meter.open.Add(-1)
	d := &download{exchange: x, intended: http.StatusOK, body: newBody(x, s.manifest, file)}
	if conditional(x.r.Header) {
		d.serveConditional(version)
	} else {
		d.serveWhole(version)
	}
	d.finish(version)
}

func (d *download) serveWhole(v *pb.Version) {
	h := d.Header()
	h["Accept-Ranges"] = byteRanges
	h["Last-Modified"] = []string{v.CreatedAt.AsTime().Format(http.TimeFormat)}
	h["Content-Length"] = []string{strconv.FormatInt(d.body.size, 10)}
	if d.r.Method == http.MethodGet {
		d.send(0, d.body.size)
	}
}

// finish ends the response. If the body fell short of its length, the
// connection is closed, so no client takes it for complete.
func (d *download) finish(v *pb.Version) {
	switch {
	case d.err == nil:
		d.commit()
	case d.w.status == 0:
		d.unavailable(d.err)
	case !clientGone(d.err):
		d.logFailure(d.err)
	}
	if (d.w.status == http.StatusOK || d.w.status == http.StatusPartialContent) && d.sent+d.counted > 0 {
		d.counts.add(countKey{v.Release, d.client}, d.counted, d.sent)
	}
}

func (d *download) Header() http.Header    { return d.w.Header() }
func (d *download) WriteHeader(status int) { d.intended = status }

func (d *download) commit() {
	if d.w.status != 0 {
		return
	}
	if h := d.Header(); d.intended >= http.StatusBadRequest {
		// A cache would give this client's refusal to the next one.
		h["Cache-Control"] = noStore
		h.Del("Digest")
		h.Del("Repr-Digest")
	}
	d.w.WriteHeader(d.intended)
}

func (d *download) Write(p []byte) (int, error) {
	d.commit()
	return d.exchange.Write(p)
}

// ReadFrom gets the body from http.ServeContent: a part of the file, or the
// multipart text of several.
func (d *download) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if file, ok := limited.R.(*io.SectionReader); ok {
			from, _ := file.Seek(0, io.SeekCurrent)
			d.send(from, limited.N)
			return d.sent, d.err
		}
	}
	parts := bufio.NewReader(r)
	if _, err := parts.Peek(parts.Size()); err != nil && err != io.EOF {
		d.err = err
		return 0, err
	}
	return io.Copy(struct{ io.Writer }{d}, parts)
}

// send writes the header and one run of the file.
func (d *download) send(from, length int64) {
	run, progress := d.body.run(from, length), d.progress
	defer run.close()
	for run.more() {
		file, offset, n, err := run.next()
		if err != nil {
			d.err = err
			break
		}
		d.commit()
		if d.err = d.w.sendFile(file, offset, n, progress); d.err != nil {
			break
		}
	}
	if from == 0 && d.sent >= min(d.body.size, countAfter) {
		d.counted = 1
	}
}
