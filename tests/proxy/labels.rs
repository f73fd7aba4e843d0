//! Labels from headers, and classes by caller, in the metrics and the log.

use serde_json::json;

use crate::rig::*;

const LABELS: &str = "labels: {team: {request_header: x-team, max_values: 1}, \
    backend: {response_header: x-backend}, key: {request_header: x-api-key, hash: true}, \
    user: {request_header: x-user, log_only: true}}";
const BATCH: &str = "classes: [{name: batch, labels: {team: [etl]}, slo: {ttft: 1h}}]";

#[test]
fn a_request_is_under_its_caller_from_its_head_and_under_its_backend_from_the_responses() {
    let rig = Rig::with(LABELS, BATCH);
    let request = post(CHAT, STREAM_BODY).replace("Host", "X-Team: etl\r\nHost");
    let (start, rest) = request.split_at(request.len() - 30);
    let mut client = rig.proxy.send(start);
    rig.proxy.expect("in_flight class=batch team=etl model=unknown backend=unknown", 1);
    client.send(rest);
    let mut upstream = rig.upstream.accept();
    upstream.message();
    upstream.send(SSE_HEAD.replace("OK\r\n", "OK\r\nX-Backend: gpu-2\r\n"));
    client.head();
    rig.proxy.expect("in_flight class=batch team=etl model=m backend=gpu-2", 1);
    rig.proxy.expect("in_flight", 1);

    Stream { client, upstream }.relay(WORD).finish();
    rig.proxy.expect("ttft_seconds_count class=batch team=etl model=m backend=gpu-2", 1);
    rig.proxy.expect("slo_requests_total class=batch slo=ttft result=met", 1);
    rig.proxy.expect("in_flight", 0);
    assert_eq!(rig.proxy.metric("in_flight team=etl backend=unknown"), None);
}

#[test]
fn the_log_has_each_value_whole_and_nothing_has_a_key() {
    let rig = Rig::with(LABELS, "");
    let _open = rig.stream_with("x-team: first\r\n", "");
    rig.stream_with("x-team: second\r\nx-api-key: SECRET\r\nx-user: u1\r\n", "").finish();
    let record = rig.proxy.record();
    let labels = json!({"team": "second", "backend": null, "key": "0917b13a", "user": "u1"});
    assert_eq!((&record["labels"], &record["concurrency"]), (&labels, &json!(2)));
    rig.proxy.expect("requests_total team=other key=0917b13a backend=unknown", 1);
    let [metrics, live] = ["/metrics", "/live.json"].map(|path| rig.proxy.admin(path).1);
    assert!(!metrics.contains("user=") && !(metrics + &live).contains("SECRET"));
}

#[test]
fn a_failure_is_named_by_its_caller_and_by_a_model_that_another_class_has_used() {
    let rig = Rig::with(LABELS, BATCH);
    rig.stream().finish();
    let _client = rig.proxy.send(&post(CHAT, STREAM_BODY).replace("Host", "X-Team: etl\r\nHost"));
    let mut upstream = rig.upstream.accept();
    upstream.message();
    upstream.send("HTTP/1.1 429 Too Many\r\nX-Backend: gpu-1\r\nContent-Length: 0\r\n\r\n");
    rig.proxy.expect("responses_total code=429 class=batch model=m team=etl backend=gpu-1", 1);
}

#[test]
fn no_label_that_a_series_has_can_be_configured() {
    let rig =
        Rig::with("otlp: {endpoint: 'http://127.0.0.1:1', sample_ratio: 0}", "slo: {ttft: 1h}");
    let timings = "data: {\"choices\":[],\"timings\":{\"prompt_ms\":1}}\n\n";
    rig.stream().relay(WORD).relay(timings).finish();
    rig.proxy.expect("requests_total", 1);
    let text = rig.proxy.admin("/metrics").1;
    let series = text.lines().filter(|line| !line.contains("label_info"));
    let pairs =
        series.filter_map(|line| line.split_once('{')).flat_map(|(_, labels)| labels.split(','));
    let names =
        std::collections::BTreeSet::from_iter(pairs.filter_map(|pair| pair.split('=').next()));
    assert!(names.len() > 15, "{names:?}");
    for name in names {
        let labels =
            format!("labels: {{{name}: {{request_header: x}}}}\n{}", rig.upstream.route(""));
        rig.proxy.reload(&labels, "choose another");
    }
}
