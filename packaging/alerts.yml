# Prometheus alert rules for one Spate cluster whose daemons are scraped as the
# job "spate". Figures of the whole cluster are taken from the leader only, since
# every coordinator has them.
groups:
  - name: spate-coordinators
    rules:
      - alert: SpateNoLeader
        expr: max by (job) (spate_raft_is_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator leads.
          description: Downloads go on, but nothing can be published until most coordinators are up and reach each other.
      - alert: SpateNoSpareCoordinator
        expr: spate_raft_spare_voters == 0 and spate_raft_voters > 1 and spate_raft_is_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Changes will stop if one more coordinator fails.
          description: Bring the missing coordinator back, or replace it.
      - alert: SpateFrequentElections
        expr: max by (job) (delta(spate_raft_term[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The coordinators keep holding elections.
          description: Check the network between them, and how long their disks take to sync.
      - alert: SpateRPCErrors
        expr: sum by (instance, method) (increase(spate_rpc_calls_total{code=~"Internal|Unknown|DataLoss"}[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing on {{ $labels.instance }}."
          description: The coordinator's log has each cause, under "call failed".

  - name: spate-cluster
    rules:
      - alert: SpateMemberDown
        expr: max by (member, idc) (spate_member_up == 0 and spate_member_draining == 0 and on (instance) spate_raft_is_leader == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is not connected."
          description: Start it, or drain or remove it with `spate member`.
      - alert: SpateMemberTroubled
        expr: max by (member, idc) (spate_member_troubled == 1 and on (instance) spate_raft_is_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} is up, but not in full service."
          description: "`spate status` says why."
      - alert: SpateIDCDown
        expr: max by (idc) (spate_idc_nodes_up == 0 and on (instance) spate_raft_is_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node in {{ $labels.idc }} is connected."
          description: Its downloaders are being sent to other IDCs.
      - alert: SpateSpreadStuck
        expr: >
          max by (idc) (spate_member_incomplete{role="node"} > 0 and on (instance) spate_raft_is_leader == 1)
          unless on (idc) changes(spate_idc_stored_bytes[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes in {{ $labels.idc }} lack chunks, and none arrive."
          description: "`spate status` says what they wait for."
      - alert: SpateBytesPaidTwice
        expr: max by (idc) (increase(spate_idc_repeated_bytes_total[1h]) > 0.1 * increase(spate_idc_entered_bytes_total[1h]) > 2^30)
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of what entered {{ $labels.idc }} in the last hour was a repeat."
          description: Look for a failing link, or for nodes that cannot reach each other.
      - alert: SpateNodesFull
        expr: sum by (job) (rate(spate_redirects_total{step="all_full"}[5m])) > 0.05 * sum by (job) (rate(spate_redirects_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Downloaders are being sent to nodes that are full.
          description: Add nodes, or raise a --capacity that is set too low.
      - alert: SpateCoordinatorServing
        expr: sum by (job) (rate(spate_redirects_total{step="coordinator"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Coordinators are serving downloads, for want of a usable node.
          description: "`spate where IP PATH` gives each node's reason."

  - name: spate-daemons
    rules:
      - alert: SpateDaemonUnreachable
        expr: up{job="spate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: It is down, or Prometheus cannot reach its admin port.
      - alert: SpateNotReady
        expr: spate_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready for downloads."
          description: /-/readyz on its download port says why.
      - alert: SpateDiskTrouble
        expr: spate_disk_trouble == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} takes no chunks."
          description: Its disk is full or failing.
      - alert: SpateDiskFilling
        expr: spate_disk_room_bytes / (spate_disk_room_bytes + spate_disk_stored_bytes) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used nine tenths of its room."
          description: Add space, or free some with `spate rm --purge`.
      - alert: SpateDownloadErrors
        expr: >
          sum by (instance) (rate(spate_download_responses_total{class="5xx"}[5m]))
          > 0.01 * sum by (instance) (rate(spate_download_responses_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of its requests."
          description: Its log has the causes.
      - alert: SpateCertificateExpiring
        expr: spate_certificate_expiry_timestamp_seconds - time() < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The cluster certificate of {{ $labels.instance }} is not being renewed."
          description: Check its clock, and that it reaches a coordinator.
