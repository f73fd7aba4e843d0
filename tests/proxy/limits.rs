//! What happens at each limit.

use std::io::Read;

use crate::rig::*;

#[test]
fn past_max_in_flight_a_request_is_refused_until_there_is_room() {
    let rig = Rig::with("max_in_flight: 1", "slo: {ttft: 1h}");
    let mut first = rig.stream();
    let head = rig.proxy.send(&post(CHAT, STREAM_BODY)).head().to_lowercase();
    assert!(head.starts_with("http/1.1 503") && head.contains("retry-after: 1"), "{head}");
    rig.proxy.expect("slo_requests_total slo=ttft result=throttled", 1);
    first.finish();
    rig.stream().finish();
}

#[test]
fn a_request_that_is_refused_for_its_head_is_counted_and_logged() {
    let rig = Rig::new();
    let huge = format!("Host: x\r\nX-Huge: {}\r\n", "x".repeat(200_000));
    for (fields, status, error_type) in [
        (huge.as_str(), 431, "head_too_large"),
        ("Host: x\r\nno colon\r\n", 400, "bad_head"),
        ("", 400, "bad_host"),
        ("Host: x, y\r\n", 400, "bad_host"),
        ("Host: x\r\nHost: y\r\n", 400, "bad_host"),
    ] {
        let head = rig.proxy.send(&format!("GET / HTTP/1.1\r\n{fields}\r\n")).head();
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{head}");
        let record = rig.proxy.record();
        assert!(record["status"] == status && record["error_type"] == error_type, "{record}");
    }
    rig.proxy.expect("requests_total route=_unmatched outcome=rejected", 5);
    assert!(!rig.upstream.has_new_connection());

    let _client = rig.proxy.send("GET / HTTP/1.0\r\n\r\n");
    assert!(rig.upstream.accept().head().to_lowercase().contains("host: 127.0.0.1"));
}

#[test]
fn an_admin_connection_that_never_finishes_its_head_is_closed() {
    let rig = Rig::new();
    let mut client = rig.proxy.connect_to_admin();
    client.send("GET /met");
    assert!(client.is_closed());
}

#[test]
fn bodies_that_take_many_polls_to_decode_pass_unchanged_and_are_measured_whole() {
    let gzip = |text: String| {
        let mut compressed = Vec::new();
        let mut encoder = flate2::read::GzEncoder::new(text.as_bytes(), Default::default());
        encoder.read_to_end(&mut compressed).unwrap();
        compressed
    };
    let request = gzip(format!(r#"{{"prompt":"{}","model":"m"}}"#, "x".repeat(2 << 20)));
    let response = gzip(WORD.repeat(20_000) + END);
    let message = |start: &str, body: &[u8]| {
        let fields = format!("Content-Encoding: gzip\r\nContent-Length: {}", body.len());
        [format!("{start}\r\n{fields}\r\n\r\n").as_bytes(), body].concat()
    };

    let rig = Rig::new();
    let mut client = rig.proxy.connect();
    client.send(message(&format!("POST {CHAT} HTTP/1.1\r\nHost: x"), &request));
    let mut upstream = rig.upstream.accept();
    assert_eq!(upstream.message().1, request);
    upstream.send(message("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream", &response));
    assert_eq!(client.message().1, response);
    let record = rig.proxy.record();
    assert!(record["model"] == "m" && record["token_events"] == 20_000, "{record}");
    assert_eq!(record["outcome"], "ok");
}

#[test]
#[cfg(target_os = "linux")]
fn the_memory_of_large_events_is_returned_to_the_system() {
    let rig = Rig::new();
    let resident = || rig.proxy.process_metric("resident_memory_bytes").parse::<usize>().unwrap();
    let (before, mebibyte) = (resident(), vec![b'x'; 1 << 20]);
    for _ in 0..3 {
        let mut streams = Vec::from_iter((0..16).map(|_| rig.stream()));
        for chunk in [b"data: ", &mebibyte[..], &mebibyte, &mebibyte] {
            streams.iter_mut().for_each(|stream| _ = stream.relay(chunk));
        }
        assert!(resident() > before + (48 << 20));
        streams.into_iter().for_each(drop);
        rig.proxy.expect("in_flight", 0);
    }
    eventually("the memory to be returned", || (resident() < before + (24 << 20)).then_some(()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_on_a_full_disk_drops_lines_and_no_request() {
    let rig = Rig::new();
    let log = rig.proxy.folder.path().join("log");
    std::fs::remove_file(&log).unwrap();
    std::os::unix::fs::symlink("/dev/full", log).unwrap();
    rig.proxy.reload(&rig.upstream.route(""), RELOADED);
    rig.stream().relay(WORD).finish();
    rig.proxy.expect("request_log_dropped_total", 1);
}

#[test]
fn a_limit_on_the_logs_size_drops_lines_and_no_request() {
    let upstream = Upstream::new();
    let rig = Rig { proxy: Proxy::launch(limited_command("-f 8"), &upstream.route("")), upstream };
    let mut open = rig.stream();
    eventually("the log to reach its limit", || {
        rig.stream().finish();
        rig.proxy.metric("request_log_dropped_total").filter(|&dropped| dropped > 0.0)
    });
    open.relay(WORD).finish();
}
