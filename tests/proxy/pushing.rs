//! Metrics that are pushed over OTLP. The test plays the collector too.

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, ExponentialHistogramDataPoint, ResourceMetrics,
};
use prost::Message;

use crate::rig::*;

const ACCEPTED: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const BUSY: &str = "HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const AN_HOUR: &str = "3600000";

fn settings(collector: &Upstream, keys: &str) -> String {
    format!("otlp: {{endpoint: '{}', metrics: true, traces: false, {keys}}}", collector.url())
}

fn start(interval_ms: &str, top: &str) -> Rig {
    let (upstream, mut command) = (Upstream::new(), command());
    command.env("OTEL_METRIC_EXPORT_INTERVAL", interval_ms);
    let config = format!("{top}\n{}", upstream.route(""));
    Rig { proxy: Proxy::with_flags(command, &[], &config), upstream }
}

fn run_request(rig: &Rig) {
    rig.stream().relay(WORD).finish();
    rig.proxy.record();
}

#[derive(Debug, PartialEq)]
struct Push(ResourceMetrics);

impl Push {
    /// Takes one batch, and gives it this answer.
    #[track_caller]
    fn receive(collector: &Upstream, answer: impl AsRef<[u8]>) -> Self {
        let mut connection = collector.accept();
        let (head, body) = connection.message();
        assert!(head.starts_with("POST /v1/metrics ") && body.len() < 300_000, "{head}");
        connection.send(answer);
        Self(ExportMetricsServiceRequest::decode(&body[..]).unwrap().resource_metrics.remove(0))
    }

    fn data(&self, name: &str) -> Option<&Data> {
        self.0.scope_metrics[0].metrics.iter().find(|metric| metric.name == name)?.data.as_ref()
    }

    fn requests(&self) -> f64 {
        let Some(Data::Sum(sum)) = self.data("streamgauge.requests") else { return 0.0 };
        let value = |value| if let Some(Value::AsDouble(count)) = value { count } else { panic!() };
        sum.data_points.iter().map(|point| value(point.value)).sum()
    }

    fn ttft(&self) -> Option<(AggregationTemporality, &ExponentialHistogramDataPoint)> {
        let Data::ExponentialHistogram(ttft) = self.data("streamgauge.ttft")? else { panic!() };
        Some((ttft.aggregation_temporality(), &ttft.data_points[0]))
    }
}

#[test]
fn a_stop_pushes_the_totals_and_a_sample_is_in_the_bucket_that_holds_it() {
    let collector = Upstream::new();
    let top = format!("{}\nbuckets: {{output_tokens: off}}", settings(&collector, ""));
    let mut rig = start(AN_HOUR, &top);
    run_request(&rig);
    rig.proxy.signal("INT");
    let push = Push::receive(&collector, ACCEPTED);
    rig.proxy.expect_clean_exit();

    let (temporality, ttft) = push.ttft().unwrap();
    assert_eq!(
        (temporality, ttft.count, push.requests()),
        (AggregationTemporality::Cumulative, 1, 1.0)
    );
    let lower_bound = (f64::from(ttft.positive.as_ref().unwrap().offset) / 16.0).exp2();
    assert!((1.0..1.045).contains(&(ttft.sum() / lower_bound)) && ttft.scale == 4);
    let Some(Data::Histogram(off)) = push.data("streamgauge.output_tokens") else { panic!() };
    assert_eq!(off.data_points[0].bucket_counts, [1]);
    let resource = push.0.resource.unwrap().attributes;
    assert!(resource.iter().any(|pair| pair.key == "service.instance.id"));
}

#[test]
fn deltas_lose_nothing_and_repeat_nothing_across_an_outage() {
    let collector = Upstream::new();
    let rig = start("50", &settings(&collector, "temporality: delta"));
    run_request(&rig);
    let mut refused = Push::receive(&collector, ACCEPTED);
    let mut accepted = Vec::new();
    for failure in [BUSY, ""] {
        run_request(&rig);
        accepted.push(std::mem::replace(&mut refused, Push::receive(&collector, failure)));
        run_request(&rig);
        assert_eq!(Push::receive(&collector, ACCEPTED), refused);
    }
    accepted.extend([refused, Push::receive(&collector, ACCEPTED)]);
    assert_eq!(accepted.iter().map(Push::requests).sum::<f64>(), 5.0);
    let ttft = Vec::from_iter(accepted.iter().filter_map(Push::ttft));
    assert_eq!(ttft.iter().map(|(_, point)| point.count).sum::<u64>(), 5);
    for [(temporality, earlier), (_, later)] in ttft.array_windows() {
        assert_eq!(*temporality, AggregationTemporality::Delta);
        assert!(earlier.time_unix_nano <= later.start_time_unix_nano);
    }

    let idle = Push::receive(&collector, ACCEPTED);
    assert!(
        idle.data("streamgauge.requests").is_none() && idle.data("streamgauge.workers").is_some()
    );
    rig.proxy.expect("metric_points_dropped_total", 0);
}

#[test]
fn deltas_cover_the_time_from_the_reload_that_turns_them_on_to_the_one_that_turns_them_off() {
    let (collector, rig) = (Upstream::new(), start(AN_HOUR, ""));
    run_request(&rig);
    let config =
        format!("{}\n{}", settings(&collector, "temporality: delta"), rig.upstream.route(""));
    for _ in 0..2 {
        rig.proxy.reload(&config, RELOADED);
        run_request(&rig);
    }
    rig.proxy.reload(&rig.upstream.route(""), RELOADED);
    assert_eq!(Push::receive(&collector, ACCEPTED).requests(), 2.0);
}

#[test]
fn a_large_push_comes_in_batches() {
    let collector = Upstream::new();
    let top = format!("{}\nlabels: {{team: {{request_header: x-team}}}}", settings(&collector, ""));
    let rig = start(AN_HOUR, &top);
    for team in 0..45 {
        rig.stream_with(&format!("x-team: {team:0>250}\r\n"), "").relay(WORD).finish();
        rig.proxy.record();
    }
    rig.proxy.signal("INT");
    let mut pushes = vec![Push::receive(&collector, ACCEPTED)];
    while pushes[pushes.len() - 1].data("streamgauge.scheduler_lag").is_none() {
        pushes.push(Push::receive(&collector, ACCEPTED));
    }
    assert!(pushes.len() > 2);
    assert_eq!(pushes.iter().map(Push::requests).sum::<f64>(), 45.0);
}

#[test]
fn what_a_collector_refuses_is_counted_and_stderr_has_its_words_but_not_the_key() {
    let words = "key 0123456789 may send only deltas".to_owned();
    let partial_success =
        Some(ExportMetricsPartialSuccess { rejected_data_points: 3, error_message: words.clone() });
    let partial_success = ExportMetricsServiceResponse { partial_success }.encode_to_vec();
    for (status, body) in [("400 Bad", words.into_bytes()), ("200 OK", partial_success)] {
        let collector = Upstream::new();
        let rig = start("50", &settings(&collector, "headers: {api-key: '0123456789'}"));
        let head = ACCEPTED.replace("200 OK", status).replace(": 0", &format!(": {}", body.len()));
        Push::receive(&collector, [head.as_bytes(), &body].concat());
        let said = || rig.proxy.file("stderr").find(r#"said "key … may send only deltas""#);
        eventually("the collector's words", said);
        let dropped = || rig.proxy.metric("metric_points_dropped_total reason=rejected");
        eventually("a count", || dropped().filter(|points| *points >= 3.0));
    }
}

#[test]
fn a_collector_that_hangs_on_metrics_delays_no_request_and_no_span() {
    let (hanging, working) = (Upstream::new(), Upstream::new());
    let top = format!(
        "otlp: {{endpoint: '{}', metrics_endpoint: '{}/in'}}",
        working.url(),
        hanging.url()
    );
    let mut rig = start("50", &top);
    let mut unanswered = hanging.accept();
    assert!(unanswered.head().starts_with("POST /in "));
    run_request(&rig);
    let mut spans = working.accept();
    assert!(spans.message().0.starts_with("POST /v1/traces "));
    spans.send(ACCEPTED);
    rig.proxy.signal("INT");
    rig.proxy.expect_clean_exit();
    assert!(rig.proxy.file("stderr").contains("did not take the last metrics"));
}
