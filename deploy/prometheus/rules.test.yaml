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

  - name: The upstream's failures and the proxy's refusals are told apart
    interval: 1m
    input_series:
      - {series: 'streamgauge_requests_total{route="bad", outcome="ok"}', values: 0+90x30}
      - {series: 'streamgauge_requests_total{route="bad", outcome="truncated"}', values: 0+10x30}
      - {series: 'streamgauge_requests_total{route="bad", outcome="rejected"}', values: 0+0x30}
      - {series: 'streamgauge_responses_total{route="bad", code="503"}', values: 0+0x30}
      - {series: 'streamgauge_requests_total{route="full", outcome="ok"}', values: 0+50x30}
      - {series: 'streamgauge_requests_total{route="full", outcome="truncated"}', values: 0+0x30}
      - {series: 'streamgauge_requests_total{route="full", outcome="rejected"}', values: 0+50x30}
      - {series: 'streamgauge_responses_total{route="full", code="503"}', values: 0+50x30}
      - {series: 'streamgauge_requests_total{route="fine", outcome="ok"}', values: 0+99x30}
      - {series: 'streamgauge_requests_total{route="fine", outcome="truncated"}', values: 0+1x30}
      - {series: 'streamgauge_requests_total{route="fine", outcome="rejected"}', values: 0+0x30}
      - {series: 'streamgauge_responses_total{route="fine", code="503"}', values: 0+0x30}
      - {series: 'streamgauge_requests_total{route="_unmatched", outcome="ok"}', values: 0+0x30}
      - {series: 'streamgauge_requests_total{route="_unmatched", outcome="truncated"}', values: 0+0x30}
      - {series: 'streamgauge_requests_total{route="_unmatched", outcome="rejected"}', values: 0+50x30}
      - {series: 'streamgauge_responses_total{route="_unmatched", code="503"}', values: 0+0x30}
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

  - name: One replica down warns, and all of them page
    interval: 1m
    input_series:
      - {series: 'up{job="streamgauge", instance="a"}', values: 1+0x9 0+0x30}
      - {series: 'up{job="streamgauge", instance="b"}', values: 1+0x24 0+0x15}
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
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="a", le="0.01"}', values: 0+900x30}
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="a", le="0.1"}', values: 0+1000x30}
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x30}
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="b", le="0.01"}', values: 0+999x30}
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="b", le="0.1"}', values: 0+1000x30}
      - {series: 'streamgauge_scheduler_lag_seconds_bucket{instance="b", le="+Inf"}', values: 0+1000x30}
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
