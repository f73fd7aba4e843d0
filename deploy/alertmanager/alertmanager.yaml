# Makes one incident one page. Merge `group_by` and `inhibit_rules` into your own config.
route:
  receiver: warnings
  # A route's alerts are one group, so an alert that fires later updates the same incident.
  group_by: [namespace, job, route]
  routes:
    - receiver: pages
      matchers: [severity = critical]

receivers:
  - name: pages # add your pager here
  - name: warnings

# An alert that names a cause silences those that only show its effects.
inhibit_rules:
  # Hung streams fill max_in_flight, and then time out.
  - source_matchers: [alertname = StreamgaugeStreamsStalled]
    target_matchers: ['alertname =~ "Streamgauge(Rejecting|UpstreamErrors|TtftOverSlo)"']
    equal: [namespace, job, route]
  - source_matchers: ['alertname =~ "Streamgauge(StreamsStalled|UpstreamErrors|AuthFailing|Rejecting)"']
    target_matchers: ['alertname =~ "Streamgauge(RouteFailing|ModelFailing|BudgetBurnFast|BudgetBurnSlow)"']
    equal: [namespace, job, route]
  - source_matchers: [alertname = StreamgaugeRouteFailing]
    target_matchers: ['alertname =~ "Streamgauge(ModelFailing|BudgetBurnFast|BudgetBurnSlow)"']
    equal: [namespace, job, route]
  - source_matchers: [alertname = StreamgaugeBuffering]
    target_matchers: ['alertname =~ "Streamgauge(TtftOverSlo|Bursty)"']
    equal: [namespace, job, route]
  - source_matchers: [alertname = StreamgaugeTtftOverSlo]
    target_matchers: ['alertname =~ "StreamgaugeBudgetBurn(Fast|Slow)"', 'slo =~ "ttft|time_to_answer"']
    equal: [namespace, job, route, class]
  - source_matchers: [alertname = StreamgaugeBudgetBurnFast]
    target_matchers: [alertname = StreamgaugeBudgetBurnSlow]
    equal: [namespace, job, route, class, slo]
  - source_matchers: [alertname = StreamgaugeDown]
    target_matchers: [alertname = StreamgaugeReplicaDown]
    equal: [namespace]
