# Run with `promtool test rules rules.test.yaml`. Series are sampled once a minute.
rule_files: [rules.yaml]

tests:
  - name: TTFT is judged across replicas at the configured objective, and not on a handful
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="ttft", result="met", instance="a"}', values: 0+100x30}
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="ttft", result="met", instance="b"}', values: 0+96x30}
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="ttft", result="slow", instance="b"}', values: 0+4x30}
      - {series: 'streamgauge_slo_objective_ratio{route="bad", class="c", slo="ttft"}', values: 0.99+0x400}
      - {series: 'streamgauge_slo_threshold_seconds{route="bad", class="c", slo="ttft"}', values: 1+0x30}
      - {series: 'streamgauge_ttft_seconds_bucket{route="bad", class="c", le="1"}', values: 0+196x30}
      - {series: 'streamgauge_ttft_seconds_bucket{route="bad", class="c", le="2"}', values: 0+200x30}
      - {series: 'streamgauge_ttft_seconds_bucket{route="bad", class="c", le="+Inf"}', values: 0+200x30}
      - {series: 'streamgauge_slo_requests_total{route="lenient", class="c", slo="ttft", result="met"}', values: 0+196x30}
      - {series: 'streamgauge_slo_requests_total{route="lenient", class="c", slo="ttft", result="slow"}', values: 0+4x30}
      - {series: 'streamgauge_slo_objective_ratio{route="lenient", class="c", slo="ttft"}', values: 0.95+0x400}
      - {series: 'streamgauge_slo_requests_total{route="handful", class="c", slo="ttft", result="met"}', values: 0+0x30}
      - {series: 'streamgauge_slo_requests_total{route="handful", class="c", slo="ttft", result="slow"}', values: 0+1x30}
      - {series: 'streamgauge_slo_objective_ratio{route="handful", class="c", slo="ttft"}', values: 0.99+0x400}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeTtftOverSlo", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeTtftOverSlo", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeTtftOverSlo", alertstate="firing", route="bad", class="c", severity="critical"}'
            value: 1
    alert_rule_test:
      - alertname: StreamgaugeTtftOverSlo
        eval_time: 20m
        exp_alerts:
          - exp_labels: {route: bad, class: c, severity: critical}
            exp_annotations:
              summary: TTFT is over its SLO on route bad, class c
              description: 2% of streams waited more than 1s for a token. The p99 of those that got one is 1.5s.
              runbook: docs/runbook.md#ttft-over-slo

  - name: A fast burn fires, and stops soon after the misses do
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="met"}', values: 0+50x90}
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="error"}', values: 0+50x30 1500+0x60}
      - {series: 'streamgauge_slo_objective_ratio{route="bad", class="c", slo="tpot"}', values: 0.99+0x400}
      - {series: 'streamgauge_slo_requests_total{route="handful", class="c", slo="ttft", result="met"}', values: 0+0x90}
      - {series: 'streamgauge_slo_requests_total{route="handful", class="c", slo="ttft", result="slow"}', values: 0+0x15 4+0x75}
      - {series: 'streamgauge_slo_objective_ratio{route="handful", class="c", slo="ttft"}', values: 0.99+0x400}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing", route="bad", class="c", slo="tpot", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing"}
        eval_time: 40m
        exp_samples: []

  - name: A slow burn warns, and does not page
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="met"}', values: 0+92x90}
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="throttled"}', values: 0+8x90}
      - {series: 'streamgauge_slo_objective_ratio{route="bad", class="c", slo="tpot"}', values: 0.99+0x400}
      - {series: 'streamgauge_slo_requests_total{route="fine", class="c", slo="ttft", result="met"}', values: 0+98x90}
      - {series: 'streamgauge_slo_requests_total{route="fine", class="c", slo="ttft", result="slow"}', values: 0+2x90}
      - {series: 'streamgauge_slo_objective_ratio{route="fine", class="c", slo="ttft"}', values: 0.99+0x400}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnSlow", alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnSlow", alertstate="firing"}
        eval_time: 60m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBudgetBurnSlow", alertstate="firing", route="bad", class="c", slo="tpot", severity="warning"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing"}
        eval_time: 60m
        exp_samples: []

  - name: A total outage pages at a low objective too
    interval: 1m
    input_series:
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="met"}', values: 0+0x30}
      - {series: 'streamgauge_slo_requests_total{route="bad", class="c", slo="tpot", result="error"}', values: 0+10x30}
      - {series: 'streamgauge_slo_objective_ratio{route="bad", class="c", slo="tpot"}', values: 0.9+0x400}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing", route="bad", class="c", slo="tpot", severity="critical"}'
            value: 1

  - name: Buffered streams page, bursty ones warn, and undetermined ones dilute neither
    interval: 1m
    input_series:
      - {series: 'streamgauge_streams_total{route="held", delivery="buffered"}', values: 0+5x30}
      - {series: 'streamgauge_streams_total{route="held", delivery="smooth"}', values: 0+5x30}
      - {series: 'streamgauge_streams_total{route="held", delivery="undetermined"}', values: 0+500x30}
      - {series: 'streamgauge_streams_total{route="choppy", delivery="bursty"}', values: 0+9x30}
      - {series: 'streamgauge_streams_total{route="choppy", delivery="smooth"}', values: 0+1x30}
      - {series: 'streamgauge_streams_total{route="fine", delivery="buffered"}', values: 0+2x30}
      - {series: 'streamgauge_streams_total{route="fine", delivery="bursty"}', values: 0+2x30}
      - {series: 'streamgauge_streams_total{route="fine", delivery="smooth"}', values: 0+96x30}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeBuffering", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeBuffering", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBuffering", alertstate="firing", route="held", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeBursty", alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeBursty", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBursty", alertstate="firing", route="choppy", severity="warning"}'
            value: 1

  - name: Stalls page when they are many, in number and in share
    interval: 1m
    input_series:
      - {series: 'streamgauge_stalled{route="bad"}', values: 0+0x9 20+0x10}
      - {series: 'streamgauge_in_flight{route="bad"}', values: 50+0x20}
      - {series: 'streamgauge_in_flight{route="bad", operation="other"}', values: 900+0x20}
      - {series: 'streamgauge_stalled{route="few"}', values: 2+0x20}
      - {series: 'streamgauge_in_flight{route="few"}', values: 2+0x20}
      - {series: 'streamgauge_stalled{route="busy"}', values: 6+0x20}
      - {series: 'streamgauge_in_flight{route="busy"}', values: 900+0x20}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeStreamsStalled", alertstate="firing"}
        eval_time: 8m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeStreamsStalled", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeStreamsStalled", alertstate="firing", route="bad", severity="critical"}'
            value: 1

  - name: The upstream's failures, the proxy's refusals and the callers' mistakes are told apart
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="bad", operation="generate", outcome="ok"}', values: 0+90x30}
      - {series: 'streamgauge_requests_total{route="bad", operation="generate", outcome="timeout"}', values: 0+10x30}
      - {series: 'streamgauge_errors_total{route="bad", reason="timeout"}', values: 0+10x30}
      - {series: 'streamgauge_requests_total{route="bad", operation="other", outcome="ok"}', values: 0+900x30}
      - {series: 'streamgauge_requests_total{route="full", operation="generate", outcome="ok"}', values: 0+50x30}
      - {series: 'streamgauge_requests_total{route="full", operation="generate", outcome="rejected"}', values: 0+50x30}
      - {series: 'streamgauge_errors_total{route="full", reason="proxy"}', values: 0+50x30}
      - {series: 'streamgauge_requests_total{route="fine", operation="generate", outcome="ok"}', values: 0+69x30}
      - {series: 'streamgauge_requests_total{route="fine", operation="generate", outcome="http_error"}', values: 0+31x30}
      - {series: 'streamgauge_errors_total{route="fine", reason="server"}', values: 0+1x30}
      - {series: 'streamgauge_errors_total{route="fine", reason="bad_request"}', values: 0+30x30}
      - {series: 'streamgauge_requests_total{route="fine", operation="other", outcome="http_error"}', values: 0+900x30}
      - {series: 'streamgauge_requests_total{route="_unmatched", operation="generate", outcome="rejected"}', values: 0+50x30}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing", route="bad", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeRejecting", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeRejecting", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRejecting", alertstate="firing", route="full", severity="critical"}'
            value: 1
    alert_rule_test:
      - alertname: StreamgaugeUpstreamErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {route: bad, severity: critical}
            exp_annotations:
              summary: The upstream of route bad is failing
              description: 10% of inference requests failed. The commonest reason is timeout.
              runbook: docs/runbook.md#upstream-errors

  - name: An expired key or spent credit pages, and one caller's wrong key does not
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="expired", operation="generate", outcome="http_error"}', values: 0+30x15 450+0x15}
      - {series: 'streamgauge_errors_total{route="expired", reason="auth"}', values: 0+30x15 450+0x15}
      - {series: 'streamgauge_requests_total{route="unpaid", operation="generate", outcome="http_error"}', values: 0+30x30}
      - {series: 'streamgauge_errors_total{route="unpaid", reason="quota"}', values: 0+30x30}
      - {series: 'streamgauge_requests_total{route="fine", operation="generate", outcome="ok"}', values: 0+90x30}
      - {series: 'streamgauge_requests_total{route="fine", operation="generate", outcome="http_error"}', values: 0+10x30}
      - {series: 'streamgauge_errors_total{route="fine", reason="auth"}', values: 0+10x30}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing", route="expired", severity="critical"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing", route="unpaid", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing"}
        eval_time: 15m
        exp_samples: []
    alert_rule_test:
      - alertname: StreamgaugeAuthFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {route: unpaid, severity: critical}
            exp_annotations:
              summary: The upstream of route unpaid refuses its credentials, or the credit has run out
              description: 100% of inference requests were refused. The commonest reason is quota.
              runbook: docs/runbook.md#auth-failing

  - name: A quiet route pages when all of its requests keep failing, and not for one request's retries
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="bad", operation="generate", outcome="ok"}', values: 0+1x10 10+0x50}
      - {series: 'streamgauge_errors_total{route="bad", reason="network"}', values: 0+0x10 1+1x50}
      - {series: 'streamgauge_requests_total{route="bad", operation="other", outcome="ok"}', values: 0+60x60}
      - {series: 'streamgauge_errors_total{route="rare", reason="server"}', values: 0+0x3 1+0x7 2+0x7 3+0x7 4+0x7 5+0x7 6+0x7 7+0x7}
      - {series: 'streamgauge_errors_total{route="retried", reason="server"}', values: 0+0x10 3+0x50}
      - {series: 'streamgauge_requests_total{route="flaky", operation="generate", outcome="ok"}', values: 0+0x9 1+0x9 2+0x9 3+0x9 4+0x9 5+0x9}
      - {series: 'streamgauge_errors_total{route="flaky", reason="server"}', values: 0+1x60}
      - {series: 'streamgauge_errors_total{route="mistaken", reason="bad_request"}', values: 0+1x60}
      - {series: 'streamgauge_errors_total{route="_unmatched", reason="proxy"}', values: 0+1x60}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 25m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 31m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing", route="bad", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 55m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing", route="bad", severity="critical"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing", route="rare", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing"}
        eval_time: 55m
        exp_samples: []

  - name: A model that has stopped answering pages beside a busy one, whatever the reason
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="busy", operation="generate", outcome="ok"}', values: 0+100x60}
      - {series: 'streamgauge_requests_total{route="r", model="retired", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_requests_total{route="r", model="retired", operation="generate", outcome="http_error"}', values: 0+0x9 5+5x50}
      - {series: 'streamgauge_responses_total{route="r", model="retired", operation="generate", code="404"}', values: 0+0x9 5+5x50}
      - {series: 'streamgauge_requests_total{route="r", model="given-up", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_cancellations_total{route="r", model="given-up", phase="waiting"}', values: 0+0x9 5+5x50}
      - {series: 'streamgauge_requests_total{route="r", model="frozen", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_in_flight{route="r", model="frozen", operation="generate", phase="waiting"}', values: 0+0x9 8+0x50}
      # Its only success came before its first scrape.
      - {series: 'streamgauge_requests_total{route="r", model="new", operation="generate", outcome="ok"}', values: _x5 1+0x55}
      - {series: 'streamgauge_requests_total{route="r", model="new", operation="generate", outcome="truncated"}', values: _x5 0+0x4 5+5x50}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}
        eval_time: 24m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}
        eval_time: 27m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing", route="r", model="retired", severity="critical"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing", route="r", model="given-up", severity="critical"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing", route="r", model="frozen", severity="critical"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing", route="r", model="new", severity="critical"}'
            value: 1
      - expr: max_over_time(ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: The page for a model names its error, and ends at its first success
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="busy", operation="generate", outcome="ok"}', values: 0+100x60}
      - {series: 'streamgauge_requests_total{route="r", model="retired", operation="generate", outcome="ok"}', values: 0+5x9 45+0x29 46+0x20}
      - {series: 'streamgauge_requests_total{route="r", model="retired", operation="generate", outcome="http_error"}', values: 0+0x9 5+5x50}
      - {series: 'streamgauge_responses_total{route="r", model="retired", operation="generate", code="404"}', values: 0+0x9 5+5x50}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}
        eval_time: 41m
        exp_samples: []
    alert_rule_test:
      - alertname: StreamgaugeModelFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {route: r, model: retired, severity: critical}
            exp_annotations:
              summary: Model retired has stopped answering on route r
              description: It worked within the last day, and has served no request for over 15 minutes. The commonest error status is 404.
              runbook: docs/runbook.md#model-failing

  - name: A failed scrape is no success, and a model that freezes after its first token pages
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="ok"}', values: 0+5x9 45+0x9 stale 45+0x9 stale 45+0x9}
      - {series: 'streamgauge_cancellations_total{route="r", model="m", phase="stalled"}', values: 0+0x9 5+5x9 stale 60+5x9 stale 115+5x9}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}
        eval_time: 35m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing", route="r", model="m", severity="critical"}'
            value: 1

  - name: A mistyped model is quiet, with a label or without one
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="busy", operation="generate", outcome="ok"}', values: 0+100x60}
      - {series: 'streamgauge_requests_total{route="r", model="other", operation="generate", outcome="http_error"}', values: 0+9x60}
      - {series: 'streamgauge_requests_total{route="r", model="listed", operation="generate", outcome="ok"}', values: 0+0x60}
      - {series: 'streamgauge_requests_total{route="r", model="listed", operation="generate", outcome="http_error"}', values: 0+9x60}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []
      - expr: max_over_time(ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: One request and its retries are quiet, whether they fail at once or hang for ten minutes each
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="fails", model="fails", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_requests_total{route="fails", model="fails", operation="generate", outcome="http_error"}', values: 0+0x19 5 7 9 10 11+0x36}
      - {series: 'streamgauge_requests_total{route="hangs", model="hangs", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_in_flight{route="hangs", model="hangs", operation="generate", phase="waiting"}', values: 0+0x14 1+0x29 0+0x15}
      - {series: 'streamgauge_cancellations_total{route="hangs", model="hangs", phase="waiting"}', values: 0+0x24 1+0x9 2+0x9 3+0x15}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []
      - expr: max_over_time(ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: Callers who stop each stream early are quiet, even beside some mistakes
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="client_cancelled"}', values: 0+50x60}
      - {series: 'streamgauge_cancellations_total{route="r", model="m", phase="streaming"}', values: 0+45x60}
      - {series: 'streamgauge_cancellations_total{route="r", model="m", phase="waiting"}', values: 0+5x60}
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="http_error"}', values: 0+1x60}
      - {series: 'streamgauge_in_flight{route="r", model="m", operation="generate", phase="waiting"}', values: 6+0x60}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []
      - expr: max_over_time(ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: A model that nobody calls any more is quiet
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="ok"}', values: 0+5x9 45+0x50}
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="http_error"}', values: 0+1x11 11+0x48}
      - {series: 'streamgauge_in_flight{route="r", model="m", operation="generate", phase="waiting"}', values: 2+0x9 0+0x50}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []
      - expr: max_over_time(ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}[1h])
        eval_time: 60m
        exp_samples: []

  - name: A route that worked pages for any reason, even after a restart has lost its models' labels
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="r", model="m", operation="generate", outcome="ok"}', values: 0+5x9 stale}
      - {series: 'streamgauge_requests_total{route="r", model="other", operation="generate", outcome="http_error"}', values: 0+0x9 5+5x50}
      - {series: 'streamgauge_errors_total{route="r", reason="bad_request"}', values: 0+0x9 5+5x50}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 24m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 27m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing", route="r", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeModelFailing", alertstate="firing"}
        eval_time: 27m
        exp_samples: []

  - name: A healthy namespace does not hide a failing one with the same routes
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{namespace="production", route="r", operation="generate", outcome="http_error"}', values: 0+10x30}
      - {series: 'streamgauge_errors_total{namespace="production", route="r", reason="server"}', values: 0+5x30}
      - {series: 'streamgauge_errors_total{namespace="production", route="r", reason="auth"}', values: 0+5x30}
      - {series: 'streamgauge_requests_total{namespace="staging", route="r", operation="generate", outcome="ok"}', values: 0+900x30}
      - {series: 'streamgauge_slo_requests_total{namespace="production", route="r", class="c", slo="ttft", result="slow"}', values: 0+5x30}
      - {series: 'streamgauge_slo_objective_ratio{namespace="production", route="r", class="c", slo="ttft"}', values: 0.99+0x30}
      - {series: 'streamgauge_slo_requests_total{namespace="staging", route="r", class="c", slo="ttft", result="met"}', values: 0+900x30}
      - {series: 'streamgauge_slo_objective_ratio{namespace="staging", route="r", class="c", slo="ttft"}', values: 0.9+0x30}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeUpstreamErrors", alertstate="firing", namespace="production", route="r", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeAuthFailing", alertstate="firing", namespace="production", route="r", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRouteFailing", alertstate="firing", namespace="production", route="r", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeTtftOverSlo", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeTtftOverSlo", alertstate="firing", namespace="production", route="r", class="c", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBudgetBurnFast", alertstate="firing", namespace="production", route="r", class="c", slo="ttft", severity="critical"}'
            value: 1

  - name: A live namespace does not hide one whose replicas are down, or gone
    interval: 1m
    input_series:
      - {series: 'up{namespace="production", job="streamgauge"}', values: 1+0x9 0+0x9 1+0x9 stale}
      - {series: 'up{namespace="staging", job="streamgauge"}', values: 1+0x40}
      - {series: 'streamgauge_build_info{namespace="production", job="streamgauge"}', values: 1+0x9 stale _x9 1+0x9 stale}
      - {series: 'streamgauge_build_info{namespace="staging", job="streamgauge"}', values: 1+0x40}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", namespace="production", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 25m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 35m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", namespace="production", severity="critical"}'
            value: 1

  - name: A namespace whose replicas have never come up pages beside a live one
    interval: 1m
    input_series:
      - {series: 'up{namespace="production", job="streamgauge"}', values: 0+0x9}
      - {series: 'streamgauge_build_info{namespace="staging", job="streamgauge"}', values: 1+0x9}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", namespace="production", severity="critical"}'
            value: 1

  - name: A proxy that has never been scraped pages
    interval: 1m
    input_series:
      - {series: 'up{job="node"}', values: 1+0x9}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", severity="critical"}'
            value: 1

  - name: In a shared job, only the proxy's own targets count, however long they are down
    interval: 1m
    input_series:
      - {series: 'up{namespace="n", job="pods", instance="proxy"}', values: 1+0x9 0+0x120}
      - {series: 'streamgauge_build_info{namespace="n", job="pods", instance="proxy"}', values: 1+0x9 stale}
      - {series: 'up{namespace="n", job="pods", instance="healthy"}', values: 1+0x130}
      - {series: 'up{namespace="n", job="pods", instance="broken"}', values: 0+0x130}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 13m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", namespace="n", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 120m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", namespace="n", severity="critical"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeReplicaDown", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeReplicaDown", alertstate="firing", namespace="n", job="pods", instance="proxy", severity="warning"}'
            value: 1

  - name: One replica down warns, and all of them page
    interval: 1m
    input_series:
      - {series: 'up{job="streamgauge", instance="a"}', values: 1+0x9 0+0x30}
      - {series: 'up{job="streamgauge", instance="b"}', values: 1+0x24 0+0x15}
      - {series: 'streamgauge_build_info{job="streamgauge", instance="a"}', values: 1+0x9 stale}
      - {series: 'streamgauge_build_info{job="streamgauge", instance="b"}', values: 1+0x24 stale}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeReplicaDown", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeReplicaDown", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeReplicaDown", alertstate="firing", job="streamgauge", instance="a", severity="warning"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 20m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeDown", alertstate="firing"}
        eval_time: 30m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeDown", alertstate="firing", severity="critical"}'
            value: 1

  - name: A replica that lags, or could not reload, is named
    interval: 1m
    input_series:
      # One pause of 4 s in every 4 minutes, on both threads.
      - {series: 'streamgauge_paused_seconds_total{instance="a"}', values: 0+0x1 8+0x3 16+0x3 24+0x3 32+0x3 40+0x3}
      - {series: 'streamgauge_workers{instance="a"}', values: 2+0x30}
      - {series: 'streamgauge_paused_seconds_total{instance="b"}', values: 0+2x30}
      - {series: 'streamgauge_workers{instance="b"}', values: 32+0x30}
      - {series: 'streamgauge_config_last_reload_successful{instance="a"}', values: 1+0x9 0+0x20}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeLagging", alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeLagging", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeLagging", alertstate="firing", instance="a", severity="warning"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeReloadFailed", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeReloadFailed", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeReloadFailed", alertstate="firing", instance="a", severity="warning"}'
            value: 1

  - name: A route that cannot be measured warns
    interval: 1m
    input_series:
      - {series: 'streamgauge_unmeasured_total{route="bad"}', values: 0+20x30}
      - {series: 'streamgauge_requests_total{route="bad"}', values: 0+100x30}
      - {series: 'streamgauge_unmeasured_total{route="fine"}', values: 0+2x30}
      - {series: 'streamgauge_unmeasured_total{route="fine", reason="proxy_lag"}', values: 0+50x30}
      - {series: 'streamgauge_unmeasured_total{route="fine", reason="unknown_start"}', values: 0+50x30}
      - {series: 'streamgauge_requests_total{route="fine"}', values: 0+100x30}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeBlind", alertstate="firing"}
        eval_time: 5m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeBlind", alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeBlind", alertstate="firing", route="bad", severity="warning"}'
            value: 1

  - name: A limit that stays nearly used up warns, and a dip or one large request does not
    interval: 1m
    input_series:
      - {series: 'streamgauge_rate_limit_remaining_ratio{route="r", model="busy", limit="tokens", instance="a"}', values: 0.5+0x4 0.05+0x10}
      - {series: 'streamgauge_rate_limit_remaining_ratio{route="r", model="busy", limit="requests", instance="a"}', values: 0.1+0x15}
      - {series: 'streamgauge_requests_total{route="r", model="busy", instance="a"}', values: 0+100x15}
      - {series: 'streamgauge_rate_limit_remaining_ratio{route="r", model="dip", limit="tokens", instance="a"}', values: 0.5+0x4 0.05 0.05 0.5+0x8}
      - {series: 'streamgauge_requests_total{route="r", model="dip", instance="a"}', values: 0+100x15}
      - {series: 'streamgauge_rate_limit_remaining_ratio{route="r", model="once", limit="tokens", instance="a"}', values: 0.5+0x4 0.05+0x5 stale}
      - {series: 'streamgauge_requests_total{route="r", model="once", instance="a"}', values: 0+100x5 500 501+0x8}
      - {series: 'streamgauge_requests_total{route="r", model="once", instance="b"}', values: 0+100x15}
      - {series: 'streamgauge_rate_limit_remaining_ratio{route="r", model="sparse", limit="requests", instance="a"}', values: 0.5+0x4 0.05+0x10}
      - {series: 'streamgauge_requests_total{route="r", model="sparse", instance="a"}', values: 0+0x4 1+0x2 2+0x2 3+0x2 4+0x1}
    promql_expr_test:
      - expr: ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing"}
        eval_time: 7m
        exp_samples: []
      - expr: ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing", route="r", model="busy", limit="tokens", severity="warning"}'
            value: 1
      - expr: ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - labels: 'ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing", route="r", model="busy", limit="tokens", severity="warning"}'
            value: 1
          - labels: 'ALERTS{alertname="StreamgaugeRateLimitNear", alertstate="firing", route="r", model="sparse", limit="requests", severity="warning"}'
            value: 1
