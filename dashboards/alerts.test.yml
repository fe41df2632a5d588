# Cases for `promtool test rules`. Each holds series that must fire beside series that must not.
rule_files: [alerts.yml]

tests:
  - name: the first enforced halt fires for ten minutes, and an observed one never
    interval: 1m
    input_series:
      - series: loopfuse_owner_detections_total{job="a", owner="R&D", action="halt", mode="enforce"}
        values: 0 0 0 1x20
      - series: loopfuse_owner_detections_total{job="a", owner="ads", action="halt", mode="observe"}
        values: 0+1x20
      - series: loopfuse_owner_detections_total{job="a", owner="ads", action="warn", mode="enforce"}
        values: 0+1x20
      - series: loopfuse_status_page_info{job="a", instance="10.0.0.1:9484", url="https://ops.example.com/fuse"}
        values: 1x20
    alert_rule_test:
      - { alertname: LoopfuseHaltedAgents, eval_time: 2m, exp_alerts: [] }
      - alertname: LoopfuseHaltedAgents
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: info, job: a, owner: R&D }
            exp_annotations:
              summary: An agent of R&D was halted.
              incidents: https://ops.example.com/fuse/#/?since=24h&owner=R%26D
      - { alertname: LoopfuseHaltedAgents, eval_time: 15m, exp_alerts: [] }

  - name: a fifth of tokens in loops fires, a hundredth does not
    interval: 1m
    input_series:
      - series: loopfuse_owner_tokens_total{job="a", owner="ads", spent="healthy"}
        values: 0+800x60
      - series: loopfuse_owner_tokens_total{job="a", owner="ads", spent="in_loop"}
        values: 0+150x60
      - series: loopfuse_owner_tokens_total{job="a", owner="ads", spent="discarded"}
        values: 0+50x60
      - series: loopfuse_owner_tokens_total{job="a", owner="search", spent="healthy"}
        values: 0+990x60
      - series: loopfuse_owner_tokens_total{job="a", owner="search", spent="in_loop"}
        values: 0+10x60
      - series: loopfuse_status_page_info{job="a", instance="10.0.0.1:9484"}
        values: 1x60
    alert_rule_test:
      - { alertname: LoopfuseTokensSpentInLoops, eval_time: 20m, exp_alerts: [] }
      - alertname: LoopfuseTokensSpentInLoops
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: a, owner: ads }
            exp_annotations:
              summary: 20% of the tokens of ads are spent in loops.
              incidents: http://10.0.0.1:9484/#/?since=24h&owner=ads

  - name: an emergency stop fires once for the fleet, until it is lifted
    interval: 1m
    input_series:
      - series: loopfuse_emergency_stop_active{job="a", instance="1"}
        values: 0 1 0
      - series: loopfuse_emergency_stop_active{job="a", instance="2"}
        values: 0 1 0
    alert_rule_test:
      - alertname: LoopfuseEmergencyStop
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, job: a }
            exp_annotations:
              summary: The emergency stop is refusing traffic. It stays until someone lifts it.
      - { alertname: LoopfuseEmergencyStop, eval_time: 2m, exp_alerts: [] }

  - name: a dead replica fires, one missed scrape does not
    interval: 1m
    input_series:
      - series: up{job="loopfuse", instance="1"}
        values: 1 0x5
      - series: up{job="loopfuse", instance="2"}
        values: 1 1 1 1 0 1
    alert_rule_test:
      - alertname: LoopfuseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: loopfuse, instance: "1" }
            exp_annotations:
              summary: A replica does not answer, or none is left. Agents that use it cannot reach their model.

  - name: no replica at all fires
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x5
    alert_rule_test:
      - alertname: LoopfuseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: loopfuse }
            exp_annotations:
              summary: A replica does not answer, or none is left. Agents that use it cannot reach their model.

  - name: a tenth of traffic uninspected fires, a hundredth does not
    interval: 1m
    input_series:
      - series: loopfuse_requests_total{job="a"}
        values: 0+100x30
      - series: loopfuse_uninspected_total{job="a", reason="too_large"}
        values: 0+10x30
      - series: loopfuse_requests_total{job="b"}
        values: 0+100x30
      - series: loopfuse_uninspected_total{job="b", reason="too_large"}
        values: 0+1x30
    alert_rule_test:
      - { alertname: LoopfuseBlind, eval_time: 10m, exp_alerts: [] }
      - alertname: LoopfuseBlind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: a }
            exp_annotations:
              summary: 10% of the traffic is relayed uninspected, so its loops go unseen.

  - name: one panic fires, other reasons do not
    interval: 1m
    input_series:
      - series: loopfuse_uninspected_total{reason="panic"}
        values: 0 0 1 1
      - series: loopfuse_uninspected_total{reason="shape"}
        values: 0+1x3
    alert_rule_test:
      - alertname: LoopfuseInspectionPanicked
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, reason: panic }
            exp_annotations:
              summary: Inspection panicked and the request was relayed. This is a fault in loopfuse; see the log.

  - name: errors fire by API, and halts and other paths are no errors
    interval: 1m
    input_series:
      - series: loopfuse_requests_total{job="a", api="chat", outcome="ok"}
        values: 0+30x20
      - series: loopfuse_requests_total{job="a", api="chat", outcome="upstream_error"}
        values: 0+10x20
      - series: loopfuse_requests_total{job="a", api="gemini", outcome="halted"}
        values: 0+10x20
      - series: loopfuse_requests_total{job="a", api="none", outcome="upstream_error"}
        values: 0+10x20
    alert_rule_test:
      - alertname: LoopfuseRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: a, api: chat }
            exp_annotations:
              summary: 25% of the chat requests end in an error.

  - name: only the slow replica fires
    interval: 1m
    input_series:
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="slow", le="0.05"}
        values: 0+90x20
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="slow", le="0.25"}
        values: 0+100x20
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="slow", le="+Inf"}
        values: 0+100x20
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="fast", le="0.05"}
        values: 0+100x20
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="fast", le="0.25"}
        values: 0+100x20
      - series: loopfuse_overhead_seconds_bucket{job="a", instance="fast", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - alertname: LoopfuseSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: a, instance: slow }
            exp_annotations:
              summary: The proxy adds over 50 ms to more than 1% of requests. Check its CPU and the memo's hit rate.

  - name: a store that stays down fires, a blip does not
    interval: 1m
    input_series:
      - series: loopfuse_store_up{instance="1"}
        values: 1 0x5
      - series: loopfuse_store_up{instance="2"}
        values: 1 1 1 1 0 1
    alert_rule_test:
      - alertname: LoopfuseStoreUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "1" }
            exp_annotations:
              summary: Halts and stops are not shared with this replica while its store cannot be reached.

  - name: a record that stays unwritten fires, a blip does not
    interval: 1m
    input_series:
      - series: loopfuse_record_up{instance="1"}
        values: 1 0x5
      - series: loopfuse_record_up{instance="2"}
        values: 1 1 1 1 0 1
    alert_rule_test:
      - alertname: LoopfuseRecordNotWritten
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "1" }
            exp_annotations:
              summary: This replica cannot write its state folder, so a restart would lose incidents and halts.

  - name: refused settings fire until they are mended
    interval: 1m
    input_series:
      - series: loopfuse_config_last_reload_successful{instance="1"}
        values: 1 0x7 1
    alert_rule_test:
      - { alertname: LoopfuseConfigRefused, eval_time: 3m, exp_alerts: [] }
      - alertname: LoopfuseConfigRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "1" }
            exp_annotations:
              summary: New settings were refused, so a restart would fail. The log names the key at fault.
      - { alertname: LoopfuseConfigRefused, eval_time: 9m, exp_alerts: [] }

  - name: a failed webhook fires, sent ones do not
    interval: 1m
    input_series:
      - series: loopfuse_webhooks_total{job="a", result="failed"}
        values: 0 0 1 1
      - series: loopfuse_webhooks_total{job="b", result="sent"}
        values: 0+5x3
    alert_rule_test:
      - alertname: LoopfuseWebhooksLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: a }
            exp_annotations:
              summary: Webhooks failed or were dropped, so incidents went unannounced.

  - name: an owner's budget fires from four fifths on any replica, until it resets
    interval: 1m
    input_series:
      - series: loopfuse_owner_budget_used_ratio{job="a", instance="1", owner="ads"}
        values: 0.5 0.85 0
      - series: loopfuse_owner_budget_used_ratio{job="a", instance="2", owner="ads"}
        values: 0.79 0.79 0
    alert_rule_test:
      - { alertname: LoopfuseOwnerBudgetNearlyUsed, eval_time: 0m, exp_alerts: [] }
      - alertname: LoopfuseOwnerBudgetNearlyUsed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, job: a, owner: ads }
            exp_annotations:
              summary: ads has used 85% of its owner_budget.
      - { alertname: LoopfuseOwnerBudgetNearlyUsed, eval_time: 2m, exp_alerts: [] }
