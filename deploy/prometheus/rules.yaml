# Thresholds and objectives come from the proxy's own gauges, so these rules need no editing.
# `severity: critical` is meant to page, and `severity: warning` is not.
#
# Every aggregation keeps `namespace`, so that one deployment cannot hide another. The chart narrows
# the rules to its release by replacing text: `(namespace` must begin each `by` and `on`.
groups:
  - name: streamgauge
    rules:
      # Recording rules. They are in the alerts' group, so that an alert never reads a stale one.
      - record: route_class_slo:streamgauge_slo_budget:ratio
        expr: 1 - min by (namespace, route, class, slo) (streamgauge_slo_objective_ratio)
      - record: route_class_slo:streamgauge_slo_misses:increase5m
        expr: sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[5m]))
      - record: route_class_slo:streamgauge_slo_misses:ratio5m
        expr: |
          route_class_slo:streamgauge_slo_misses:increase5m
            / sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total[5m]))
      - record: route_class_slo:streamgauge_slo_misses:increase30m
        expr: sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[30m]))
      - record: route_class_slo:streamgauge_slo_misses:ratio30m
        expr: |
          route_class_slo:streamgauge_slo_misses:increase30m
            / sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total[30m]))
      - record: route_class_slo:streamgauge_slo_misses:increase1h
        expr: sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[1h]))
      - record: route_class_slo:streamgauge_slo_misses:ratio1h
        expr: |
          route_class_slo:streamgauge_slo_misses:increase1h
            / sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total[1h]))
      - record: route_class_slo:streamgauge_slo_misses:increase6h
        expr: sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total{result!="met"}[6h]))
      - record: route_class_slo:streamgauge_slo_misses:ratio6h
        expr: |
          route_class_slo:streamgauge_slo_misses:increase6h
            / sum by (namespace, route, class, slo) (increase(streamgauge_slo_requests_total[6h]))
      - record: route_class_result:streamgauge_ttft_results:increase10m
        expr: sum by (namespace, route, class, result) (increase(streamgauge_slo_requests_total{slo="ttft", result=~"met|slow"}[10m]))
      # This reads the native histogram if Prometheus stores one, and otherwise the classic series.
      - record: route_class:streamgauge_ttft_seconds:p99_10m
        expr: |
          histogram_quantile(0.99, sum by (namespace, route, class) (rate(streamgauge_ttft_seconds[10m])))
          or histogram_quantile(0.99, sum by (namespace, route, class, le) (rate(streamgauge_ttft_seconds_bucket[10m])))
      - record: route_delivery:streamgauge_streams:increase10m
        expr: sum by (namespace, route, delivery) (increase(streamgauge_streams_total{delivery!="undetermined"}[10m]))
      - record: route_cause:streamgauge_buffering:increase10m
        expr: sum by (namespace, route, cause) (increase(streamgauge_buffering_total[10m]))
      - record: route:streamgauge_requests:increase5m
        expr: sum by (namespace, route) (increase(streamgauge_requests_total{operation!="other"}[5m]))
      - record: route:streamgauge_rejections:increase5m
        expr: sum by (namespace, route) (increase(streamgauge_requests_total{route!="_unmatched", outcome="rejected"}[5m]))
      - record: route_reason:streamgauge_errors:increase5m
        expr: sum by (namespace, route, reason) (increase(streamgauge_errors_total[5m]))
      - record: route:streamgauge_upstream_errors:increase5m
        expr: sum by (namespace, route) (route_reason:streamgauge_errors:increase5m{reason=~"server|network|timeout"})
      # A model has served if a request succeeded, or if a client stopped a stream that was flowing.
      # The comparison with an earlier value sees a series' first count, which increase() misses.
      # last_over_time(), here and below, keeps a failed scrape from restarting an alert's wait.
      - record: route_model:streamgauge_served:bool2m
        expr: |
          group by (namespace, route, model) (
            (streamgauge_requests_total{operation!="other", outcome="ok"} > 0
              unless streamgauge_requests_total{outcome="ok"} == last_over_time(streamgauge_requests_total{outcome="ok"}[10m] offset 2m))
            or (streamgauge_cancellations_total{phase="streaming"} > 0
              unless streamgauge_cancellations_total == last_over_time(streamgauge_cancellations_total[10m] offset 2m))
          )
      # A request is unserved if it failed for any reason, was left while it hung, or still waits for output.
      - record: route_model:streamgauge_unserved:count10m
        expr: |
          sum by (namespace, route, model) (
            increase(streamgauge_requests_total{operation!="other", outcome!~"ok|client_cancelled"}[10m])
            or increase(streamgauge_cancellations_total{phase!="streaming"}[10m])
            or last_over_time(streamgauge_in_flight{operation!="other", phase="waiting"}[2m])
          )
      - record: route_model:streamgauge_unserved:count30m
        expr: |
          sum by (namespace, route, model) (
            increase(streamgauge_requests_total{operation!="other", outcome!~"ok|client_cancelled"}[30m])
            or increase(streamgauge_cancellations_total{phase!="streaming"}[30m])
            or last_over_time(streamgauge_in_flight{operation!="other", phase="waiting"}[2m])
          )
      # A job may hold other programs too, so a replica is a target that has shown its build.
      # One that has never been scraped can be known only by its job's name.
      - record: instance:streamgauge_replica:down
        expr: |
          (up == 0 and on (namespace, instance) max_over_time(streamgauge_build_info[24h]))
          or up{job=~".*streamgauge.*"} == 0

      # At an objective of 0.99, "more than 1% were slow" is exactly "p99 is over the threshold".
      - alert: StreamgaugeTtftOverSlo
        expr: |
          (sum by (namespace, route, class) (route_class_result:streamgauge_ttft_results:increase10m{result="slow"}) >= 5)
            / (sum by (namespace, route, class) (route_class_result:streamgauge_ttft_results:increase10m) >= 20)
            > on (namespace, route, class) route_class_slo:streamgauge_slo_budget:ratio{slo="ttft"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: TTFT is over its SLO on route {{ $labels.route }}, class {{ $labels.class }}
          description: >-
            {{ $value | humanizePercentage }} of streams waited more than
            {{ with printf "max(streamgauge_slo_threshold_seconds{slo='ttft',namespace=%q,route=%q,class=%q})" $labels.namespace $labels.route $labels.class | query }}{{ . | first | value | humanizeDuration }}{{ end }}
            for a token.
            {{ with printf "route_class:streamgauge_ttft_seconds:p99_10m{namespace=%q,route=%q,class=%q} > 0" $labels.namespace $labels.route $labels.class | query }}The p99 of those that got one is {{ . | first | value | humanizeDuration }}.{{ else }}None got one.{{ end }}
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
          (sum by (namespace, route) (route_delivery:streamgauge_streams:increase10m{delivery="buffered"}) >= 10)
            / sum by (namespace, route) (route_delivery:streamgauge_streams:increase10m) > 0.2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tokens arrive all at once on route {{ $labels.route }}
          description: >-
            {{ $value | humanizePercentage }} of streams were buffered. The commonest cause is
            {{ with printf "topk(1, route_cause:streamgauge_buffering:increase10m{namespace=%q,route=%q})" $labels.namespace $labels.route | query }}{{ . | first | label "cause" }}{{ end }}.
          runbook: docs/runbook.md#buffering

      - alert: StreamgaugeBursty
        expr: |
          (sum by (namespace, route) (route_delivery:streamgauge_streams:increase10m{delivery="bursty"}) >= 10)
            / sum by (namespace, route) (route_delivery:streamgauge_streams:increase10m) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tokens arrive in bursts on route {{ $labels.route }}
          description: >-
            {{ $value | humanizePercentage }} of streams were bursty. The commonest cause is
            {{ with printf "topk(1, route_cause:streamgauge_buffering:increase10m{namespace=%q,route=%q})" $labels.namespace $labels.route | query }}{{ . | first | label "cause" }}{{ end }}.
          runbook: docs/runbook.md#buffering

      - alert: StreamgaugeStreamsStalled
        expr: |
          (sum by (namespace, route) (streamgauge_stalled) >= 5)
            / sum by (namespace, route) (streamgauge_in_flight{operation!="other"}) > 0.1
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
            {{ $value | humanizePercentage }} of inference requests failed. The commonest reason is
            {{ with printf "topk(1, route_reason:streamgauge_errors:increase5m{reason=~'server|network|timeout',namespace=%q,route=%q})" $labels.namespace $labels.route | query }}{{ . | first | label "reason" }}{{ end }}.
          runbook: docs/runbook.md#upstream-errors

      # The share is higher than for other errors, since one caller's wrong key is no outage.
      - alert: StreamgaugeAuthFailing
        expr: |
          (sum by (namespace, route) (route_reason:streamgauge_errors:increase5m{reason=~"auth|quota"}) >= 10)
            / route:streamgauge_requests:increase5m > 0.2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The upstream of route {{ $labels.route }} refuses its credentials, or the credit has run out
          description: >-
            {{ $value | humanizePercentage }} of inference requests were refused. The commonest reason is
            {{ with printf "topk(1, route_reason:streamgauge_errors:increase5m{reason=~'auth|quota',namespace=%q,route=%q})" $labels.namespace $labels.route | query }}{{ . | first | label "reason" }}{{ end }}.
          runbook: docs/runbook.md#auth-failing

      # The gauge keeps its last value for five minutes, and one large request must not fire this. So the
      # gauge counts while a replica keeps getting answers, or else once it has been low for six minutes.
      - alert: StreamgaugeRateLimitNear
        expr: |
          min by (namespace, route, model, limit) (
            (streamgauge_rate_limit_remaining_ratio < 0.1 and on (namespace, instance, route, model)
              sum by (namespace, instance, route, model) (increase(streamgauge_requests_total{operation!="other"}[2m])) > 2)
            or (streamgauge_rate_limit_remaining_ratio < 0.1 and streamgauge_rate_limit_remaining_ratio offset 3m < 0.1)
          )
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model }} is near its limit on {{ $labels.limit }} on route {{ $labels.route }}
          description: >-
            The provider says that {{ $value | humanizePercentage }} of the limit is left. At 0, it answers with 429.
          runbook: docs/runbook.md#rate-limit-near

      # It needs no list of errors. `for` is longer than the 10-minute window, so that a burst of retries
      # cannot fire it. An SDK tries a request that hangs three times, so it takes four.
      - alert: StreamgaugeModelFailing
        expr: |
          route_model:streamgauge_unserved:count30m{model!~"other|unknown"} >= 4
          and route_model:streamgauge_unserved:count10m > 0
          and max_over_time(route_model:streamgauge_served:bool2m[24h])
          unless route_model:streamgauge_served:bool2m
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Model {{ $labels.model }} has stopped answering on route {{ $labels.route }}
          description: >-
            It worked within the last day, and has served no request for over 15 minutes.
            {{ with printf "topk(1, sum by (code) (increase(streamgauge_responses_total{code!~'[12]..',namespace=%q,route=%q,model=%q}[10m])) > 0)" $labels.namespace $labels.route $labels.model | query }}The commonest error status is {{ . | first | label "code" }}.{{ else }}Its requests hang, or fail with no error status.{{ end }}
          runbook: docs/runbook.md#model-failing

      # The first part is the rule above for a whole route, since a restart loses the models' labels.
      # The second is for a route that may never have worked, and so leaves out its callers' mistakes.
      - alert: StreamgaugeRouteFailing
        expr: |
          (
            sum by (namespace, route) (route_model:streamgauge_unserved:count30m) >= 4
            and sum by (namespace, route) (route_model:streamgauge_unserved:count10m) > 0
            and on (namespace, route) max_over_time(route_model:streamgauge_served:bool2m[24h])
            unless on (namespace, route) route_model:streamgauge_served:bool2m
          ) or (
            sum by (namespace, route) (increase(streamgauge_errors_total{route!="_unmatched", reason!="bad_request"}[30m])) >= 3
            and sum by (namespace, route) (increase(streamgauge_errors_total{reason!="bad_request"}[10m])) > 0
            unless sum by (namespace, route) (increase(streamgauge_requests_total{operation!="other", outcome="ok"}[5m])) > 0
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Every request on route {{ $labels.route }} is failing
          description: >-
            No inference request has succeeded for over 15 minutes.
            In the last 30, {{ $value | printf "%.0f" }} have failed or got no answer.
          runbook: docs/runbook.md#route-failing

      # It counts every operation, since the fault is the proxy's own.
      - alert: StreamgaugeRejecting
        expr: |
          route:streamgauge_rejections:increase5m >= 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The proxy is refusing requests on route {{ $labels.route }}
          description: >-
            It has reached max_in_flight or max_memory, it has run out of file descriptors, or the route leads back to it.
          runbook: docs/runbook.md#proxy-rejecting

      # A namespace whose pods are all gone has no `up`, so the last hour tells which should be there.
      - alert: StreamgaugeDown
        expr: |
          (group by (namespace) (instance:streamgauge_replica:down or max_over_time(streamgauge_build_info[1h]))
            unless on (namespace) streamgauge_build_info)
          or (absent_over_time(streamgauge_build_info[1h]) unless on () instance:streamgauge_replica:down)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No streamgauge replica is up{{ with $labels.namespace }} in {{ . }}{{ end }}
          description: >-
            Prometheus cannot scrape any replica, so traffic may be failing unseen.
          runbook: docs/runbook.md#proxy-down

      - alert: StreamgaugeReplicaDown
        expr: |
          instance:streamgauge_replica:down
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is down
          description: >-
            Prometheus cannot scrape it, so its traffic is missing from every number.
          runbook: docs/runbook.md#proxy-down

      # A percentile of the lag would miss rare long pauses, since each is only one sample.
      - alert: StreamgaugeLagging
        expr: |
          sum by (namespace, instance) (rate(streamgauge_paused_seconds_total[5m]) / streamgauge_workers) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is running late
          description: >-
            Its threads were paused for {{ $value | humanizePercentage }} of the time, which delays tokens.
          runbook: docs/runbook.md#proxy-lagging

      - alert: StreamgaugeBlind
        expr: |
          (sum by (namespace, route) (increase(streamgauge_unmeasured_total{reason!~"proxy_lag|unknown_start"}[5m])) >= 5)
            / route:streamgauge_requests:increase5m > 0.05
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
