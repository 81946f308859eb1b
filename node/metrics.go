package node

import "spate/internal/metrics"

// sample gives the metrics that only a node has.
func (n *node) sample(s metrics.Scrape) {
	conn, _ := n.Uplink.Coordinator()
	s.Gauge("node_connected", "Whether this node has a session with a coordinator.").Bool(conn != nil)
	s.Gauge("node_capacity_bytes_per_second", "What this node may serve.").Int(int64(n.capacity))
	s.Gauge("node_transfers_running", "Chunks that are arriving.").Int(int64(len(n.puller.running())))
}
