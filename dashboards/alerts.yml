# Prometheus alert rules for loopfuse. LoopfuseDown expects the scrape job to be named "loopfuse".
groups:
  - name: loopfuse-loops
    rules:
      - alert: LoopfuseHaltedAgents
        expr: sum by (job, owner) (increase(loopfuse_owner_detections_total{action="halt", mode="enforce"}[10m])) > 0
        labels:
          severity: info
        annotations:
          summary: "An agent of {{ $labels.owner }} was halted."
          # The replicas publish admin.url. Without it, the link goes to the address that Prometheus scrapes.
          incidents: &incidents >-
            {{ with query "loopfuse_status_page_info" -}}
            {{ with first . }}{{ or .Labels.url (print "http://" .Labels.instance) }}{{ end -}}
            {{ end }}/#/?since=24h{{ if ne $labels.owner "other" }}&owner={{ urlquery $labels.owner }}{{ end }}

      - alert: LoopfuseTokensSpentInLoops
        expr: |
          sum by (job, owner) (rate(loopfuse_owner_tokens_total{spent!~"healthy|unseen"}[30m]))
            / sum by (job, owner) (rate(loopfuse_owner_tokens_total[30m])) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tokens of {{ $labels.owner }} are spent in loops."
          incidents: *incidents

      - alert: LoopfuseEmergencyStop
        expr: max by (job) (loopfuse_emergency_stop_active) == 1
        labels:
          severity: critical
        annotations:
          summary: The emergency stop is refusing traffic. It stays until someone lifts it.

  - name: loopfuse-health
    rules:
      - alert: LoopfuseDown
        expr: up{job="loopfuse"} == 0 or absent(up{job="loopfuse"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A replica does not answer, or none is left. Agents that use it cannot reach their model.

      - alert: LoopfuseBlind
        expr: |
          sum by (job) (rate(loopfuse_uninspected_total[10m]))
            / sum by (job) (rate(loopfuse_requests_total[10m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the traffic is relayed uninspected, so its loops go unseen."

      - alert: LoopfuseInspectionPanicked
        expr: increase(loopfuse_uninspected_total{reason="panic"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Inspection panicked and the request was relayed. This is a fault in loopfuse; see the log.

      - alert: LoopfuseRequestsFailing
        expr: |
          sum by (job, api) (rate(loopfuse_requests_total{api!="none", outcome=~"upstream_error|proxy_error"}[5m]))
            / sum by (job, api) (rate(loopfuse_requests_total[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.api }} requests end in an error."

      - alert: LoopfuseOwnerBudgetNearlyUsed
        expr: max by (job, owner) (loopfuse_owner_budget_used_ratio) >= 0.8
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.owner }} has used {{ $value | humanizePercentage }} of its owner_budget."

      - alert: LoopfuseSlow
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(loopfuse_overhead_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The proxy adds over 50 ms to more than 1% of requests. Check its CPU and the memo's hit rate.

      - alert: LoopfuseStoreUnreachable
        expr: loopfuse_store_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Halts and stops are not shared with this replica while its store cannot be reached.

      - alert: LoopfuseRecordNotWritten
        expr: loopfuse_record_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: This replica cannot write its state folder, so a restart would lose incidents and halts.

      - alert: LoopfuseConfigRefused
        expr: loopfuse_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: New settings were refused, so a restart would fail. The log names the key at fault.

      - alert: LoopfuseWebhooksLost
        expr: sum by (job) (increase(loopfuse_webhooks_total{result!="sent"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Webhooks failed or were dropped, so incidents went unannounced.
