package daemon

import (
	"strconv"

	"spate/internal/metrics"
)

// sample gives the metrics that both daemons have.
func (d *Daemon) sample(s metrics.Scrape) {
	s.Gauge("build_info", "Always 1.", "role", "version").Int(1, string(d.role), Build())
	s.Gauge("ready", "Whether /-/readyz answers 200.").Bool(d.ready() == nil)
	s.Gauge("catalog_seq", "The last change of the catalog that this server has applied.").Int(int64(d.Catalog.State().Seq()))
	s.Gauge("catalog_current", "Whether this server's catalog is known to be up to date.").Bool(d.part.Current())
	if cert, err := d.Identity.ServerConfig().GetCertificate(nil); err == nil {
		s.Gauge("certificate_expiry_timestamp_seconds", "When this server's cluster certificate ends.").Int(cert.Leaf.NotAfter.Unix())
	}

	load := d.Load()
	s.Gauge("disk_stored_bytes", "Chunks held.").Int(load.Stored)
	s.Gauge("disk_room_bytes", "Chunks that still fit, counting versions that a node may drop.").Int(load.Room)
	s.Gauge("disk_trouble", "Whether this server takes no chunks, because its disk is full or failing.").Bool(load.Trouble != "")

	stats := d.Downloads.Stats()
	s.Counter("download_sent_bytes_total", "Body bytes sent from the download port.").Int(stats.Sent)
	s.Gauge("downloads_open", "Downloads in progress.").Int(stats.Open)
	s.Counter("download_disk_wait_seconds_total", "Time that downloads have waited for chunks.").Float(stats.DiskWait.Seconds())
	responses := s.Counter("download_responses_total", "Responses of the download port.", "class")
	for class := 2; class < len(stats.Responses); class++ {
		responses.Int(stats.Responses[class], strconv.Itoa(class)+"xx")
	}

	sent := s.Counter("transfer_sent_bytes_total", "Chunk bytes sent to other members, by kind of link.", "link")
	for link, bytes := range d.Exchange.Sent() {
		sent.Int(bytes, link.String())
	}
}
