# Thresholds and objectives come from the proxy's own gauges, so these rules need no editing.
# `severity: critical` is meant to page, and `severity: warning` is not.
groups:
  - name: streamgauge
    rules:
      # Recording rules. They are in the alerts' group, so that an alert never reads a stale one.
      - record: route_class_slo:streamgauge_slo_budget:ratio
        expr: 1 - min by (route, class, slo) (streamgauge_slo_objective_ratio)
      - record: route_class_slo:streamgauge_slo_misses:increase5m
        expr: sum by (route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[5m]))
      - record: route_class_slo:streamgauge_slo_misses:ratio5m
        expr: |
          route_class_slo:streamgauge_slo_misses:increase5m
            / sum by (route, class, slo) (increase(streamgauge_slo_requests_total[5m]))
      - record: route_class_slo:streamgauge_slo_misses:increase30m
        expr: sum by (route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[30m]))
      - record: route_class_slo:streamgauge_slo_misses:ratio30m
        expr: |
          route_class_slo:streamgauge_slo_misses:increase30m
            / sum by (route, class, slo) (increase(streamgauge_slo_requests_total[30m]))
      - record: route_class_slo:streamgauge_slo_misses:increase1h
        expr: sum by (route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[1h]))
      - record: route_class_slo:streamgauge_slo_misses:ratio1h
        expr: |
          route_class_slo:streamgauge_slo_misses:increase1h
            / sum by (route, class, slo) (increase(streamgauge_slo_requests_total[1h]))
      - record: route_class_slo:streamgauge_slo_misses:increase6h
        expr: sum by (route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[6h]))
      - record: route_class_slo:streamgauge_slo_misses:ratio6h
        expr: |
          route_class_slo:streamgauge_slo_misses:increase6h
            / sum by (route, class, slo) (increase(streamgauge_slo_requests_total[6h]))
      - record: route_class_result:streamgauge_ttft_results:increase10m
        expr: sum by (route, class, result) (increase(streamgauge_slo_requests_total{slo="ttft", result=~"met|slow"}[10m]))
      - record: route_class:streamgauge_ttft_seconds:p99_10m
        expr: histogram_quantile(0.99, sum by (route, class, le) (rate(streamgauge_ttft_seconds_bucket[10m])))
      - record: route_delivery:streamgauge_streams:increase10m
        expr: sum by (route, delivery) (increase(streamgauge_streams_total{delivery!="undetermined"}[10m]))
      - record: route_cause:streamgauge_buffering:increase10m
        expr: sum by (route, cause) (increase(streamgauge_buffering_total[10m]))
      - record: route:streamgauge_requests:increase5m
        expr: sum by (route) (increase(streamgauge_requests_total[5m]))
      - record: route:streamgauge_rejections:increase5m
        expr: sum by (route) (increase(streamgauge_requests_total{route!="_unmatched", outcome="rejected"}[5m]))
      # The proxy's own refusals are 503s too, so they are taken out.
      - record: route:streamgauge_upstream_errors:increase5m
        expr: |
          sum by (route) (increase(streamgauge_responses_total{code=~"5.."}[5m]))
            + sum by (route) (increase(streamgauge_requests_total{outcome=~"stream_error|truncated"}[5m]))
            - route:streamgauge_rejections:increase5m

      # At an objective of 0.99, "more than 1% were slow" is exactly "p99 is over the threshold".
      - alert: StreamgaugeTtftOverSlo
        expr: |
          (sum by (route, class) (route_class_result:streamgauge_ttft_results:increase10m{result="slow"}) >= 5)
            / (sum by (route, class) (route_class_result:streamgauge_ttft_results:increase10m) >= 20)
            > on (route, class) route_class_slo:streamgauge_slo_budget:ratio{slo="ttft"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: TTFT is over its SLO on route {{ $labels.route }}, class {{ $labels.class }}
          description: >-
            {{ $value | humanizePercentage }} of streams waited more than
            {{ with printf "max(streamgauge_slo_threshold_seconds{slo='ttft',route=%q,class=%q})" $labels.route $labels.class | query }}{{ . | first | value | humanizeDuration }}{{ end }}
            for a token.
            {{ with printf "route_class:streamgauge_ttft_seconds:p99_10m{route=%q,class=%q} > 0" $labels.route $labels.class | query }}The p99 of those that got one is {{ . | first | value | humanizeDuration }}.{{ else }}None got one.{{ end }}
          runbook: docs/runbook.md#ttft-over-slo

      # Spends 2% of a 30-day budget in an hour. The cap keeps it reachable at a low objective.
      - alert: StreamgaugeBudgetBurnFast
        expr: |
          route_class_slo:streamgauge_slo_misses:ratio1h > clamp_max(14.4 * route_class_slo:streamgauge_slo_budget:ratio, 0.9)
          and route_class_slo:streamgauge_slo_misses:ratio5m > clamp_max(14.4 * route_class_slo:streamgauge_slo_budget:ratio, 0.9)
          and route_class_slo:streamgauge_slo_misses:increase1h >= 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.slo }} SLO is burning its budget fast on route {{ $labels.route }}, class {{ $labels.class }}
          description: >-
            {{ $value | humanizePercentage }} of requests missed it in the last hour.
          runbook: docs/runbook.md#budget-burn

      # Spends 5% of a 30-day budget in six hours.
      - alert: StreamgaugeBudgetBurnSlow
        expr: |
          route_class_slo:streamgauge_slo_misses:ratio6h > clamp_max(6 * route_class_slo:streamgauge_slo_budget:ratio, 0.6)
          and route_class_slo:streamgauge_slo_misses:ratio30m > clamp_max(6 * route_class_slo:streamgauge_slo_budget:ratio, 0.6)
          and route_class_slo:streamgauge_slo_misses:increase6h >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.slo }} SLO is burning its budget steadily on route {{ $labels.route }}, class {{ $labels.class }}
          description: >-
            {{ $value | humanizePercentage }} of requests missed it in the last six hours.
          runbook: docs/runbook.md#budget-burn

      - alert: StreamgaugeBuffering
        expr: |
          (sum by (route) (route_delivery:streamgauge_streams:increase10m{delivery="buffered"}) >= 10)
            / sum by (route) (route_delivery:streamgauge_streams:increase10m) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tokens arrive all at once on route {{ $labels.route }}
          description: >-
            {{ $value | humanizePercentage }} of streams were buffered. The commonest cause is
            {{ with printf "topk(1, route_cause:streamgauge_buffering:increase10m{route=%q})" $labels.route | query }}{{ . | first | label "cause" }}{{ end }}.
          runbook: docs/runbook.md#buffering

      - alert: StreamgaugeBursty
        expr: |
          (sum by (route) (route_delivery:streamgauge_streams:increase10m{delivery="bursty"}) >= 10)
            / sum by (route) (route_delivery:streamgauge_streams:increase10m) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tokens arrive in bursts on route {{ $labels.route }}
          description: >-
            {{ $value | humanizePercentage }} of streams were bursty. The commonest cause is
            {{ with printf "topk(1, route_cause:streamgauge_buffering:increase10m{route=%q})" $labels.route | query }}{{ . | first | label "cause" }}{{ end }}.
          runbook: docs/runbook.md#buffering

      - alert: StreamgaugeStreamsStalled
        expr: |
          (sum by (route) (streamgauge_stalled) >= 5) / sum by (route) (streamgauge_in_flight) > 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Streams are stalled on route {{ $labels.route }}
          description: >-
            {{ $value | humanizePercentage }} of open requests have had no token for stall_after.
          runbook: docs/runbook.md#stalled-streams

      - alert: StreamgaugeUpstreamErrors
        expr: |
          (route:streamgauge_upstream_errors:increase5m >= 10) / route:streamgauge_requests:increase5m > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The upstream of route {{ $labels.route }} is failing
          description: >-
            {{ $value | humanizePercentage }} of requests ended in a 5xx, an error event or a cut.
          runbook: docs/runbook.md#upstream-errors

      - alert: StreamgaugeRejecting
        expr: |
          route:streamgauge_rejections:increase5m >= 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The proxy is refusing requests on route {{ $labels.route }}
          description: >-
            It has reached max_in_flight, or has run out of file descriptors.
          runbook: docs/runbook.md#proxy-rejecting

      - alert: StreamgaugeDown
        expr: |
          absent(up{job=~".*streamgauge.*"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No streamgauge replica is up
          description: >-
            Prometheus cannot scrape any replica, so traffic may be failing unseen.
          runbook: docs/runbook.md#proxy-down

      - alert: StreamgaugeReplicaDown
        expr: |
          up{job=~".*streamgauge.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is down
          description: >-
            Prometheus cannot scrape it, so its traffic is missing from every number.
          runbook: docs/runbook.md#proxy-down

      - alert: StreamgaugeLagging
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(streamgauge_scheduler_lag_seconds_bucket[5m]))) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is running late
          description: >-
            Its p99 lag is {{ $value | humanizeDuration }}, which it adds to tokens and to its own numbers.
          runbook: docs/runbook.md#proxy-lagging

      - alert: StreamgaugeBlind
        expr: |
          (sum by (route) (increase(streamgauge_unmeasured_total[5m])) >= 5) / route:streamgauge_requests:increase5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Responses on route {{ $labels.route }} are not being measured
          description: >-
            {{ $value | humanizePercentage }} of them could not be read in full. They still pass.
          runbook: docs/runbook.md#proxy-blind

      - alert: StreamgaugeReloadFailed
        expr: |
          streamgauge_config_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} could not reload its config
          description: >-
            It runs on the old one, and would not start again with the new one.
          runbook: docs/runbook.md#reload-failed
