# For `promtool test rules`: the rules that join several metrics, each with a
# case in which it fires and one in which it must not.
rule_files: [../../../packaging/alerts.yml]
tests:
  - name: only the leader's view of an undrained member counts
    interval: 1m
    input_series:
      - {series: 'spate_raft_is_leader{instance="c1"}', values: 1x10}
      - {series: 'spate_raft_is_leader{instance="c2"}', values: 0x10}
      - {series: 'spate_member_up{instance="c1",member="down",idc="gz"}', values: 0x10}
      - {series: 'spate_member_draining{instance="c1",member="down",idc="gz"}', values: 0x10}
      - {series: 'spate_member_up{instance="c1",member="drained",idc="gz"}', values: 0x10}
      - {series: 'spate_member_draining{instance="c1",member="drained",idc="gz"}', values: 1x10}
      - {series: 'spate_member_up{instance="c2",member="unseen",idc="gz"}', values: 0x10}
      - {series: 'spate_member_draining{instance="c2",member="unseen",idc="gz"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, member) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="SpateMemberDown",member="down"}', value: 1}]

  - name: a long spread is stuck only where nothing arrives
    interval: 1m
    input_series:
      - {series: 'spate_raft_is_leader{instance="c1"}', values: 1x40}
      - {series: 'spate_member_incomplete{instance="c1",role="node",idc="slow"}', values: 1x40}
      - {series: 'spate_idc_stored_bytes{instance="c1",idc="slow"}', values: 0+1000x40}
      - {series: 'spate_member_incomplete{instance="c1",role="node",idc="stuck"}', values: 1x40}
      - {series: 'spate_idc_stored_bytes{instance="c1",idc="stuck"}', values: 1000x40}
    promql_expr_test:
      - expr: count by (alertname, idc) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="SpateSpreadStuck",idc="stuck"}', value: 1}]

  - name: a lone coordinator never has a spare
    interval: 1m
    input_series:
      - {series: 'spate_raft_is_leader{instance="lone"}', values: 1x10}
      - {series: 'spate_raft_voters{instance="lone"}', values: 1x10}
      - {series: 'spate_raft_spare_voters{instance="lone"}', values: 0x10}
      - {series: 'spate_raft_is_leader{instance="third"}', values: 1x10}
      - {series: 'spate_raft_voters{instance="third"}', values: 3x10}
      - {series: 'spate_raft_spare_voters{instance="third"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="SpateNoSpareCoordinator",instance="third"}', value: 1}]

  - name: repeats must be both many and a large share
    interval: 1m
    input_series:
      - {series: 'spate_idc_entered_bytes_total{idc="lossy"}', values: 0+200000000x60}
      - {series: 'spate_idc_repeated_bytes_total{idc="lossy"}', values: 0+100000000x60}
      - {series: 'spate_idc_entered_bytes_total{idc="busy"}', values: 0+9000000000x60}
      - {series: 'spate_idc_repeated_bytes_total{idc="busy"}', values: 0+100000000x60}
      - {series: 'spate_idc_entered_bytes_total{idc="quiet"}', values: 0+200x60}
      - {series: 'spate_idc_repeated_bytes_total{idc="quiet"}', values: 0+100x60}
    promql_expr_test:
      - expr: count by (alertname, idc) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{alertname="SpateBytesPaidTwice",idc="lossy"}', value: 1}]
