//! Spans and exemplars. The test plays the collector too.

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Attribute;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, Span};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::rig::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";
const ACCEPTED: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const OPEN_METRICS: &str = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;q=0.3";

/// A proxy with exemplars and these further `otlp` keys, and its collector.
fn start(keys: &str) -> (Rig, Upstream) {
    let collector = Upstream::new();
    (Rig::with(&settings(&collector, keys), ""), collector)
}

fn settings(collector: &Upstream, keys: &str) -> String {
    let labels = "labels: {team: {request_header: x-team}}";
    format!("{labels}\nexemplars: true\notlp: {{endpoint: '{}', {keys}}}", collector.url())
}

fn traceparent(flags: &str) -> String {
    format!("traceparent: 00-{TRACE}-{PARENT}-{flags}\r\n")
}

/// Takes one batch, and gives it this answer.
#[track_caller]
fn receive(mut connection: RawConnection, answer: impl AsRef<[u8]>) -> (String, ResourceSpans) {
    let (head, body) = connection.message();
    assert!(!String::from_utf8_lossy(&body).contains("SECRET"));
    connection.send(answer);
    (head, ExportTraceServiceRequest::decode(&body[..]).unwrap().resource_spans.remove(0))
}

#[track_caller]
fn spans(collector: &Upstream, answer: impl AsRef<[u8]>) -> Vec<Span> {
    receive(collector.accept(), answer).1.scope_spans.remove(0).spans
}

fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attributes(pairs: &[KeyValue]) -> Map<String, Value> {
    fn to_json(value: Option<&Attribute>) -> Value {
        match value.unwrap() {
            Attribute::StringValue(text) => json!(text),
            Attribute::BoolValue(flag) => json!(flag),
            Attribute::IntValue(count) => json!(count),
            Attribute::DoubleValue(number) => json!(number),
            Attribute::ArrayValue(list) => {
                list.values.iter().map(|item| to_json(item.value.as_ref())).collect()
            }
            other => panic!("{other:?}"),
        }
    }
    let value = |pair: &KeyValue| to_json(pair.value.as_ref().unwrap().value.as_ref());
    pairs.iter().map(|pair| (pair.key.clone(), value(pair))).collect()
}

fn scrape(rig: &Rig, accept: &str) -> String {
    let mut client = rig.proxy.connect_to_admin();
    client.send(format!("GET /metrics HTTP/1.1\r\nHost: x\r\nAccept: {accept}\r\n\r\n"));
    let (head, body) = client.message();
    assert_eq!(head.contains("openmetrics"), body.ends_with(b"# EOF\n"));
    String::from_utf8(body).unwrap()
}

/// A request that fails, and so is always traced. Returns its trace id.
#[track_caller]
fn fail(rig: &Rig, request_lines: &str) -> Value {
    let mut stream = rig.stream_with(request_lines, "");
    stream.relay(WORD);
    drop(stream.upstream);
    rig.proxy.record()["trace_id"].take()
}

#[test]
fn a_span_is_the_callers_child_and_says_what_the_log_does() {
    let (rig, collector) = start("headers: {Authorization: Basic abc}");
    let lines = traceparent("01") + "tracestate: a=1\r\nx-team: chat\r\nauthorization: SECRET\r\n";
    let word = WORD.replace("word", "SECRET").replace("{\"choices", "{\"id\":\"c1\",\"choices");
    rig.stream_with(&lines, "").relay(ROLE).relay(&word).relay(&word).finish();
    let (head, mut batch) = receive(collector.accept(), ACCEPTED);
    assert!(head.starts_with("POST /v1/traces HTTP/1.1"), "{head}");
    assert!(head.contains("authorization: Basic abc") && head.contains("x-protobuf"), "{head}");

    let (span, record) = (batch.scope_spans[0].spans.remove(0), rig.proxy.record());
    assert_eq!([hex(&span.trace_id), hex(&span.parent_span_id)], [TRACE, PARENT]);
    assert_eq!((&*span.name, span.kind(), &*span.trace_state), ("chat m", SpanKind::Client, "a=1"));
    assert_eq!(span.status, None);
    let found = attributes(&span.attributes);
    let expected = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.response.id": "c1",
        "gen_ai.response.finish_reasons": ["stop"],
        "streamgauge.output_tokens": 2,
        "streamgauge.token_source": "events",
        "server.port": rig.upstream.port,
        "streamgauge.label.team": "chat",
        "streamgauge.concurrency": 1,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&found[key], value));
    assert!(!found.keys().any(|key| key.starts_with("gen_ai.usage")), "{found:?}");

    let ttft = found["streamgauge.ttft"].as_f64().unwrap();
    assert!((1e3 * ttft - record["ttft_ms"].as_f64().unwrap()).abs() < 0.002);
    let first_token = (span.events[0].time_unix_nano - span.start_time_unix_nano) as f64 / 1e9;
    assert!((first_token - ttft - record["client_upload_ms"].as_f64().unwrap() / 1e3).abs() < 2e-6);
    assert!(found["gen_ai.response.time_to_first_chunk"].as_f64().unwrap() < first_token);
    let events = Vec::from_iter(span.events.iter().map(|event| event.name.as_str()));
    assert_eq!(events, ["first_token", "first_answer", "max_gap"]);
    assert!(span.events[2].time_unix_nano < span.end_time_unix_nano);
}

#[test]
fn a_span_holds_the_evidence_of_its_record() {
    let (rig, collector) = start("");
    let exchange = |path: &str| {
        let body = r#"{"model":"m","stream":true,"n":3,"reasoning_effort":"low"}"#;
        let _client = rig.proxy.send(&format!(
            "POST {path} HTTP/1.1\r\nHost: x\r\nx-stainless-retry-count: 1\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        ));
        let choice = |index, reason: Option<&str>| json!({"index": index, "delta": {"content": "a"}, "finish_reason": reason});
        let event = json!({
            "choices": [choice(2, Some("length")), choice(1, None), choice(0, Some("stop"))],
            "service_tier": "flex",
            "usage": {"prompt_tokens": 9, "completion_tokens": 5, "cache_creation_input_tokens": 4},
        });
        let mut upstream = rig.upstream.accept();
        upstream.message();
        upstream.send(format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\
             openai-processing-ms: 0\r\nretry-after: 2\r\nx-ratelimit-limit-tokens: 8\r\n\
             x-ratelimit-remaining-tokens: 2\r\n\r\ndata: {event}\n\n"
        ));
        drop(upstream);
        attributes(&spans(&collector, ACCEPTED)[0].attributes)
    };
    let found = exchange("/v1/chat/completions");
    let expected = json!({
        "gen_ai.request.reasoning.level": "low",
        "gen_ai.response.finish_reasons": ["stop", "error", "length"],
        "gen_ai.usage.cache_write.input_tokens": 4,
        "gen_ai.usage.output_tokens": 5,
        "openai.response.service_tier": "flex",
        "streamgauge.service_tier": "flex",
        "streamgauge.attempt": 2,
        "streamgauge.request_bytes": 58,
        "streamgauge.retry_after": 2.0,
        "streamgauge.rate_limit_remaining": 0.25,
        "streamgauge.provider_head": 0.0,
        "streamgauge.max_gap_pings": 0,
        "streamgauge.arrivals.counts": [1],
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(found.get(key), Some(value), "{key}");
    }
    rig.proxy.expect("retries_total", 1);
    rig.proxy.expect("tokens_total kind=cache_write", 4);
    assert_eq!(rig.proxy.metric("rate_limit_remaining_ratio model=m limit=tokens"), Some(0.25));

    let azure = exchange("/openai/deployments/d/chat/completions");
    assert_eq!(azure["gen_ai.provider.name"], "azure.ai.openai");
    assert_eq!(azure.get("openai.response.service_tier"), None);
}

#[test]
fn a_span_follows_its_parents_sampling_or_else_the_ratio_unless_it_is_flagged() {
    let (mut rig, collector) = start("sample_ratio: 0");
    for (lines, logged) in [(String::new(), Value::Null), (traceparent("00"), json!(TRACE))] {
        rig.stream_with(&lines, "").relay(WORD).finish();
        assert_eq!(rig.proxy.record()["trace_id"], logged);
    }
    rig.proxy.send("GET /.. HTTP/1.1\r\nHost: x\r\n\r\n").error_response();
    assert_eq!(rig.proxy.record()["trace_id"], Value::Null);
    assert!(!scrape(&rig, OPEN_METRICS).contains("trace_id"));

    let own = fail(&rig, "");
    let [root] = &spans(&collector, ACCEPTED)[..] else { panic!("one span") };
    assert_eq!((json!(hex(&root.trace_id)), root.parent_span_id.len()), (own, 0));
    assert_eq!(root.status.as_ref().unwrap().code(), StatusCode::Error);
    assert_eq!(attributes(&root.attributes)["error.type"], "reset");

    fail(&rig, &traceparent("00"));
    rig.proxy.signal("INT");
    assert_eq!(hex(&spans(&collector, ACCEPTED)[0].parent_span_id), PARENT);
    rig.proxy.expect_clean_exit();
}

#[test]
fn exemplars_are_served_only_if_both_the_config_and_the_scrape_ask() {
    let rig = Rig::with("exemplars: true", "");
    rig.stream_with(&traceparent("01"), "").relay(WORD).relay(WORD).finish();
    rig.proxy.expect("requests_total", 1);
    let text = scrape(&rig, OPEN_METRICS);
    let exemplars = text.matches(&format!(" # {{trace_id=\"{TRACE}\"}} ")).count() as f64;
    let count = |name| rig.proxy.metric(&format!("{name}_seconds_count")).unwrap();
    assert_eq!(exemplars, ["ttft", "max_gap", "duration"].map(count).iter().sum::<f64>());
    assert!(text.contains("le=\"1.0\""));

    for accept in ["*/*", "text/plain, application/openmetrics-text; q=0"] {
        assert!(scrape(&rig, accept).contains("le=\"1\""));
    }
    rig.proxy.reload(&rig.upstream.route(""), RELOADED);
    assert!(scrape(&rig, OPEN_METRICS).contains("le=\"1\""));
}

#[test]
fn a_busy_collector_gets_the_batch_again_and_what_one_refuses_is_counted() {
    let (rig, collector) = start("");
    rig.proxy.expect("spans_dropped_total", 0);
    fail(&rig, "");
    let first = spans(&collector, ACCEPTED.replace("200 OK", "429 Busy\r\nRetry-After: 1"));
    assert_eq!(spans(&collector, ""), first);
    assert_eq!(spans(&collector, ACCEPTED.replace("200 OK", "400 Bad")), first);
    rig.proxy.expect("spans_dropped_total reason=rejected", 1);
    eventually("a warning", || rig.proxy.file("stderr").find("/v1/traces: it answered 429"));

    let while_failing = fail(&rig, "");
    let partial_success =
        Some(ExportTracePartialSuccess { rejected_spans: 9, ..Default::default() });
    let body = ExportTraceServiceResponse { partial_success }.encode_to_vec();
    let head = ACCEPTED.replace(": 0", &format!(": {}", body.len()));
    assert_ne!(spans(&collector, [head.as_bytes(), &body].concat()), first);
    rig.proxy.expect("spans_dropped_total", 2);
    assert!(!scrape(&rig, OPEN_METRICS).contains(while_failing.as_str().unwrap()));
}

#[test]
fn a_web_page_is_no_collector() {
    let (rig, collector) = start("");
    fail(&rig, "");
    spans(&collector, ACCEPTED.replace("OK", "OK\r\nContent-Type: text/html; charset=utf-8"));
    rig.proxy.expect("spans_dropped_total reason=rejected", 1);
}

#[test]
fn a_stop_tries_again_at_once_instead_of_waiting_longer_than_it_may() {
    let (mut rig, collector) = start("");
    fail(&rig, "");
    // The wait after the fifth failure is 4 s or more.
    (0..5).for_each(|_| _ = spans(&collector, ACCEPTED.replace("200 OK", "503 Busy")));
    rig.proxy.signal("INT");
    assert_eq!(spans(&collector, ACCEPTED).len(), 1);
    rig.proxy.expect_clean_exit();
}

#[test]
fn a_collector_that_hangs_delays_no_request_and_a_stop_only_briefly() {
    let (mut rig, collector) = start("");
    fail(&rig, "");
    let _hanging = collector.accept();
    rig.stream().relay(WORD).finish();
    rig.proxy.signal("INT");
    rig.proxy.expect_clean_exit();
    assert!(rig.proxy.file("stderr").contains("the last 2 spans"));
}

#[test]
fn a_reload_turns_export_on_moves_it_and_turns_it_off() {
    let (rig, first, second) = (Rig::new(), Upstream::new(), Upstream::new());
    let reload =
        |top: &str| rig.proxy.reload(&format!("{top}\n{}", rig.upstream.route("")), RELOADED);
    reload(&settings(&first, ""));
    fail(&rig, "");
    let batch = spans(&first, ACCEPTED.replace("200 OK", "503 Busy\r\nRetry-After: 50"));
    reload(&settings(&second, ""));
    assert_eq!(spans(&second, ACCEPTED), batch);
    reload("");
    assert_eq!(fail(&rig, ""), Value::Null);
}

#[test]
fn an_empty_flag_leaves_the_files_endpoint_in_force() {
    let (collector, upstream) = (Upstream::new(), Upstream::new());
    let config = format!("{}\n{}", settings(&collector, ""), upstream.route(""));
    Proxy::with_flags(command(), &["--otlp-endpoint="], &config).expect("spans_dropped_total", 0);
}

#[test]
fn the_flag_and_the_standard_variables_apply_but_no_variable_turns_export_on() {
    let (collector, certificates) = (Upstream::new(), Certificates::new());
    let url = format!("https://localhost:{}/otlp", collector.port);
    let launch = |flags: &[&str]| {
        let (upstream, mut command) = (Upstream::new(), command());
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &url).env("OTEL_TRACES_EXPORTER", "otlp");
        command.env("OTEL_SERVICE_NAME", "edge").env("OTEL_EXPORTER_OTLP_HEADERS", "k=a%20b");
        let top = format!("otlp: {{ca_file: '{}'}}", certificates.path("cert.pem"));
        let config = format!("{top}\n{}", upstream.route(""));
        Rig { proxy: Proxy::with_flags(command, flags, &config), upstream }
    };
    assert_eq!(fail(&launch(&[]), ""), Value::Null);

    let rig = launch(&["--otlp-endpoint", &url]);
    fail(&rig, "");
    let (head, batch) = receive(certificates.serve(collector.accept()), ACCEPTED);
    assert!(head.starts_with("POST /otlp/v1/traces ") && head.contains("k: a b"), "{head}");
    assert_eq!(attributes(&batch.resource.unwrap().attributes)["service.name"], "edge");
}

#[test]
fn a_malformed_variable_is_ignored_with_a_warning_and_the_files_headers_win() {
    let (collector, upstream, mut command) = (Upstream::new(), Upstream::new(), command());
    command.env("OTEL_RESOURCE_ATTRIBUTES", "team=chat,zones=a,b");
    command.env("OTEL_EXPORTER_OTLP_HEADERS", "k=variable");
    let config = format!("{}\n{}", settings(&collector, "headers: {K: file}"), upstream.route(""));
    let rig = Rig { proxy: Proxy::with_flags(command, &[], &config), upstream };
    fail(&rig, "");
    let (head, batch) = receive(collector.accept(), ACCEPTED);
    assert!(head.contains("k: file") && !head.contains("variable"), "{head}");
    assert_eq!(attributes(&batch.resource.unwrap().attributes).get("team"), None);
    eventually("a warning", || {
        rig.proxy.file("stderr").find("OTEL_RESOURCE_ATTRIBUTES is ignored")
    });
}
