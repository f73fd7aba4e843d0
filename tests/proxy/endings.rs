//! Each way that a request can end: what both peers see, and the outcome that it is given.

use crate::rig::*;

#[track_caller]
fn assert_outcome(rig: &Rig, outcome: &str) {
    assert_eq!(rig.proxy.record()["outcome"], outcome);
    rig.proxy.expect(&format!("requests_total outcome={outcome}"), 1);
    rig.proxy.expect("requests_total", 1);
    rig.proxy.expect("in_flight", 0);
}

#[test]
fn a_client_that_leaves_before_the_head_closes_the_upstream_connection() {
    let rig = Rig::new();
    let (client, mut upstream) = rig.send_request(STREAM_BODY);
    drop(client);
    assert!(upstream.is_closed());
    assert_outcome(&rig, "client_cancelled");
}

#[test]
fn a_client_that_leaves_a_silent_stream_closes_the_upstream_connection() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let mut stream = rig.stream_on(path);
        stream.relay(WORD);
        drop(stream.client);
        assert!(stream.upstream.is_closed());
        assert_outcome(&rig, "client_cancelled");
    });
}

#[test]
fn a_client_that_leaves_in_mid_upload_is_not_the_upstreams_fault() {
    let rig = Rig::new();
    let client = rig.proxy.send("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{");
    let mut upstream = rig.upstream.accept();
    upstream.head();
    upstream.take(1);
    drop(client);
    assert!(upstream.is_closed());
    assert_outcome(&rig, "client_cancelled");
}

#[test]
fn a_client_that_leaves_after_the_end_marker_got_all_it_wanted() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let mut stream = rig.stream_on(path);
        stream.relay(WORD).relay(END);
        drop(stream.client);
        assert_outcome(&rig, "ok");
    });
}

#[test]
fn a_cut_stream_is_delivered_to_its_last_byte_and_then_cut() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let Stream { mut client, mut upstream } = rig.stream_on(path);
        let sent = WORD.repeat(100_000);
        let expected = (sent.clone().into_bytes(), false);
        let sending = std::thread::spawn(move || upstream.send_chunk(sent.as_bytes()));
        assert!(client.chunks() == expected);
        sending.join().unwrap();
        assert_outcome(&rig, "truncated");
    });
}

#[test]
fn an_error_status_passes_with_its_body() {
    let rig = Rig::new();
    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send("HTTP/1.1 429 Slow Down\r\nContent-Length: 2\r\n\r\n{}");
    assert_eq!(client.message().1, b"{}");
    assert_outcome(&rig, "http_error");
    rig.proxy.expect("responses_total code=429", 1);
}

#[test]
fn an_error_event_passes_and_is_no_success() {
    on_both_paths(|path| {
        let rig = Rig::new();
        rig.stream_on(path)
            .relay(WORD)
            .relay("data: {\"error\":{\"message\":\"overloaded\"}}\n\n")
            .finish();
        assert_outcome(&rig, "stream_error");
    });
}

#[test]
fn a_request_that_may_have_run_is_not_sent_again() {
    let rig = Rig::new();
    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send("HTTP/1.1 204 No Content\r\n\r\n");
    client.head();
    client.send(post(CHAT, STREAM_BODY));
    upstream.message();
    drop(upstream);
    assert_eq!(client.error_response(), (502, "upstream_failed".into()));
    assert!(!rig.upstream.has_new_connection());
}

#[test]
fn an_upstream_that_is_down_is_named_as_the_cause() {
    let Rig { proxy, upstream } = Rig::new();
    drop(upstream);
    assert_eq!(
        proxy.send(&post(CHAT, STREAM_BODY)).error_response(),
        (502, "upstream_unreachable".into())
    );
    let record = proxy.record();
    assert_eq!((&record["outcome"], &record["model"]), (&"upstream_failed".into(), &"m".into()));
}

#[test]
fn silence_before_the_head_times_out_with_504() {
    let rig = Rig::with("", "idle_timeout: 200ms");
    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    assert_eq!(client.error_response(), (504, "idle_timeout".into()));
    assert!(upstream.is_closed());
    assert_outcome(&rig, "timeout");
}

#[test]
fn silence_in_a_stream_cuts_it() {
    on_both_paths(|path| {
        let rig = Rig::with("", "idle_timeout: 1s");
        assert_eq!(rig.stream_on(path).relay(WORD).client.chunk(), None);
        assert_outcome(&rig, "timeout");
    });
}

#[test]
fn a_refusal_in_mid_upload_reaches_the_client() {
    let rig = Rig::new();
    let mut client =
        rig.proxy.send("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999\r\n\r\n{");
    let mut upstream = rig.upstream.accept();
    upstream.head();
    upstream.send("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
    drop(upstream);
    client.send(vec![b' '; 2_000_000]);
    let (head, body) = client.message();
    assert!(head.starts_with("HTTP/1.1 413") && body == b"no", "{head}");
    assert_outcome(&rig, "http_error");
}

#[test]
fn a_handshake_that_gets_no_answer_times_out_with_504() {
    let upstream = Upstream::new();
    let certificates = Certificates::new();
    let proxy = Proxy::start(&format!(
        "routes: [{{name: r, upstream: 'https://localhost:{}', connect_timeout: 100ms, ca_file: '{}'}}]",
        upstream.port,
        certificates.path("cert.pem")
    ));
    let rig = Rig { proxy, upstream };
    assert_eq!(
        rig.proxy.send(&post(CHAT, STREAM_BODY)).error_response(),
        (504, "connect_timeout".into())
    );
    assert_outcome(&rig, "timeout");
}

#[test]
fn a_body_that_stops_coming_times_out_with_408() {
    let rig = Rig::with("client_timeout: 200ms", "");
    let mut client = rig.proxy.send("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{");
    assert_eq!(client.error_response(), (408, "upload_timeout".into()));
    assert_outcome(&rig, "client_cancelled");
}
