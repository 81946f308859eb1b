package coordinator

import (
	"cmp"
	"context"
	"time"

	"spate/internal/metrics"
	"spate/internal/transfer"
	"spate/proto/pb"
)

// sample gives the metrics that only a coordinator has. No label comes from a
// release or a downloader, so series grow only with the members.
func (c *coordinator) sample(s metrics.Scrape) {
	status, _ := adminAPI{coordinator: c}.Status(context.Background(), nil) // It cannot fail.
	c.sampleRaft(s, status)
	sampleMembers(s, status.Members)
	sampleIDCs(s, status.Idcs)
	byCarrier, _ := c.fleet.Downloads.Of("")
	sampleCarriers(s, status.Members, byCarrier)
	s.Gauge("releases", "Releases with a live version.").Int(status.Releases)
	s.Gauge("live_bytes", "The size of all live versions.").Int(status.LiveBytes)
	redirects := s.Counter("redirects_total", "Choices of a node, by the step that decided.", "step")
	for step, n := range c.scheduler.Redirects() {
		redirects.Int(n, step.String())
	}
}

func (c *coordinator) sampleRaft(s metrics.Scrape, status *pb.StatusResponse) {
	stats := c.raft.Stats()
	_, led := c.raft.Leader()
	s.Gauge("raft_is_leader", "Whether this coordinator leads.").Bool(c.reign.Load() != nil)
	s.Gauge("raft_has_leader", "Whether this coordinator knows of a leader.").Bool(led)
	s.Gauge("raft_term", "The raft term, which grows with each election.").Int(int64(stats.Term))
	s.Gauge("raft_commit_index", "The last entry known to be committed.").Int(int64(stats.CommitIndex))
	s.Gauge("raft_applied_index", "The last entry handed to the catalog.").Int(int64(stats.AppliedIndex))
	s.Gauge("raft_voters", "Coordinators that vote.").Int(int64(len(c.voters())))
	s.Gauge("raft_spare_voters", "How many more coordinators may fail; negative without a quorum.").Int(int64(status.SpareCoordinators))
	if !stats.LastContact.IsZero() {
		s.Gauge("raft_last_contact_seconds", "Time since this coordinator heard from a leader.").Float(time.Since(stats.LastContact).Seconds())
	}
}

func sampleMembers(s metrics.Scrape, members []*pb.MemberStatus) {
	labels := []string{"member", "role", "idc"}
	up := s.Gauge("member_up", "Whether a member is connected to this coordinator.", labels...)
	draining := s.Gauge("member_draining", "Whether an operator has drained a member.", labels...)
	troubled := s.Gauge("member_troubled", "Whether a member is up but not in full service.", labels...)
	utilisation := s.Gauge("member_utilisation_ratio", "A member's load as the scheduler sees it; 1 is full.", labels...)
	incomplete := s.Gauge("member_incomplete", "Uploads and versions of which a member lacks chunks.", labels...)
	var centre, local, routed int64
	for _, m := range members {
		values := []string{m.Member.Profile.Name, m.Member.Role, m.Member.Profile.Idc}
		up.Bool(m.Up, values...)
		draining.Bool(m.Member.Draining, values...)
		troubled.Bool(m.Up && m.Trouble != "", values...)
		utilisation.Float(m.Utilisation, values...)
		incomplete.Int(m.Incomplete, values...)
		centre, local, routed = centre+m.FromCentre, local+m.FromIdc, routed+m.FromRoute
	}
	taken := s.Counter("transfer_taken_bytes_total", "Chunk bytes that all nodes have fetched, by kind of link.", "link")
	taken.Int(centre, transfer.Centre.String())
	taken.Int(local, transfer.Local.String())
	taken.Int(routed, transfer.Route.String())
}

func sampleIDCs(s metrics.Scrape, idcs []*pb.IDCStatus) {
	nodes := s.Gauge("idc_nodes", "An IDC's nodes.", "idc")
	up := s.Gauge("idc_nodes_up", "An IDC's nodes that are connected.", "idc")
	stored := s.Gauge("idc_stored_bytes", "Chunks held by an IDC's connected nodes.", "idc")
	entered := s.Counter("idc_entered_bytes_total", "Bytes that came into an IDC, which are the ones paid for.", "idc")
	repeated := s.Counter("idc_repeated_bytes_total", "Bytes that came into an IDC and did not bring a first copy.", "idc")
	for _, idc := range idcs {
		nodes.Int(int64(idc.Nodes), idc.Idc)
		up.Int(int64(idc.NodesUp), idc.Idc)
		stored.Int(idc.Stored, idc.Idc)
		entered.Int(idc.Entered, idc.Idc)
		repeated.Int(idc.Repeated, idc.Idc)
	}
}

// sampleCarriers names only the carriers that some node is on: every ASN in the
// world is a carrier.
func sampleCarriers(s metrics.Scrape, members []*pb.MemberStatus, byCarrier []*pb.Downloads) {
	const other = "other"
	sums := map[string]*pb.Downloads{other: {}}
	for _, m := range members {
		for _, carrier := range m.Member.Profile.Carriers {
			sums[carrier] = new(pb.Downloads)
		}
	}
	for _, d := range byCarrier {
		sum := cmp.Or(sums[d.Key], sums[other])
		sum.Downloads += d.Downloads
		sum.Bytes += d.Bytes
	}
	downloads := s.Counter("carrier_downloads_total", "Downloads from all servers, by the downloader's carrier.", "carrier")
	bytes := s.Counter("carrier_download_bytes_total", "Bytes downloaded from all servers, by the downloader's carrier.", "carrier")
	for carrier, sum := range sums {
		downloads.Int(sum.Downloads, carrier)
		bytes.Int(sum.Bytes, carrier)
	}
}
