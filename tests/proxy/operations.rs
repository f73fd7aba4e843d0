//! What the metrics count for each kind of request, and of failure.

use std::io::Write;

use crate::rig::*;

#[test]
fn json_rpc_is_counted_as_other_from_its_body_on_and_is_not_measured() {
    let rig = Rig::with("", "slo: {ttft: 1s, duration: 1s}");
    let mut stream = rig.stream_for(r#"{"model":"m","jsonrpc":"2.0"}"#);
    rig.proxy.expect("in_flight operation=other model=unknown", 1);
    rig.proxy.expect("in_flight", 1);
    stream.relay(WORD).relay(WORD).finish();
    assert_eq!(rig.proxy.record()["operation"], "other");
    rig.proxy.expect("requests_total operation=other outcome=ok model=unknown", 1);
    for name in ["slo_requests_total", "streams_total", "tokens_total", "connect_seconds_count"] {
        rig.proxy.expect(name, 0);
    }
    assert_eq!(rig.proxy.metric("ttft_seconds_count"), None);
}

#[test]
fn errors_count_from_zero_and_only_for_inference() {
    let rig = Rig::new();
    rig.proxy.expect("errors_total route=r reason=auth", 0);
    for target in ["/v1/messages/count_tokens", "/v1/embeddings"] {
        let mut client = rig.proxy.send(&post(target, "{}"));
        let mut upstream = rig.upstream.accept();
        upstream.message();
        upstream.send(
            "HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: 15\r\n\r\n{\"code\":\"gone\"}",
        );
        client.message();
    }
    let records = [rig.proxy.record(), rig.proxy.record()];
    assert!(
        records
            .iter()
            .any(|record| record["operation"] == "embed" && record["error_type"] == "gone")
    );
    rig.proxy.expect("errors_total route=r reason=auth", 1);
    rig.proxy.expect("responses_total code=401", 2);
}

#[test]
fn a_compressed_request_passes_unchanged_and_its_failure_misses_the_ttft_slo() {
    let rig = Rig::with("", "classes: [{name: c, models: [m], slo: {ttft: 1m}}]");
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(STREAM_BODY.as_bytes()).unwrap();
    let body = encoder.finish().unwrap();
    let mut client = rig.proxy.send(&format!(
        "POST {CHAT} HTTP/1.1\r\nHost: x\r\nContent-Encoding: zstd\r\nContent-Length: {}\r\n\r\n",
        body.len()
    ));
    client.send(&body);
    let mut upstream = rig.upstream.accept();
    assert_eq!(upstream.message().1, body);
    upstream.send("HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\n\r\n");
    rig.proxy.expect("slo_requests_total class=c slo=ttft result=error", 1);
}
