//! The less common ways to speak HTTP/1, on either side.

use crate::rig::*;

#[test]
fn an_h2c_offer_is_dropped_and_its_body_is_kept() {
    let rig = Rig::new();
    let offer =
        "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAAA\r\nHost:";
    let mut client = rig.proxy.send(&post(CHAT, STREAM_BODY).replace("Host:", offer));
    let mut upstream = rig.upstream.accept();
    let (head, body) = upstream.message();
    assert!(
        !head.contains("h2c") && !head.contains("HTTP2") && body == STREAM_BODY.as_bytes(),
        "{head}"
    );
    upstream.send(SWITCH);
    assert_eq!(client.error_response(), (502, "upstream_failed".into()));
}

#[test]
fn a_client_that_expects_100_continue_gets_it_once() {
    let rig = Rig::new();
    let mut client = rig.proxy.send(
        post(CHAT, STREAM_BODY)
            .replace("Host:", "Expect: 100-continue\r\nHost:")
            .trim_end_matches(STREAM_BODY),
    );
    assert!(client.head().starts_with("HTTP/1.1 100"));
    client.send(STREAM_BODY);
    let mut upstream = rig.upstream.accept();
    assert_eq!(upstream.message().1, STREAM_BODY.as_bytes());
    upstream.send("HTTP/1.1 100 Continue\r\n\r\n");
    Stream::begin(client, upstream).finish();
}

#[test]
fn an_http_1_0_client_gets_a_stream_that_ends_with_the_connection() {
    let rig = Rig::new();
    let mut client = rig.proxy.send(&post(CHAT, STREAM_BODY).replace("HTTP/1.1", "HTTP/1.0"));
    let mut upstream = rig.upstream.accept();
    upstream.message();
    upstream.send(SSE_HEAD);
    upstream.send_chunk(WORD.as_bytes());
    assert!(!client.head().contains("chunked"));
    assert_eq!(client.take(WORD.len()), WORD.as_bytes());
    upstream.send_chunk(b"");
    assert!(client.is_closed());
}

#[test]
fn https_proxy_is_used_unless_no_proxy_lists_the_host() {
    let (egress, upstream, certificates) = (Upstream::new(), Upstream::new(), Certificates::new());
    let (port, ca_file) = (upstream.port, certificates.path("cert.pem"));
    let config = format!(
        "routes: [{{name: r, upstream: 'https://localhost:{port}', ca_file: '{ca_file}'}}]"
    );
    let start = |exceptions: &str| {
        let mut command = command();
        command
            .env("https_proxy", format!("http://u:p@127.0.0.1:{}", egress.port))
            .env("NO_PROXY", exceptions);
        Proxy::launch(command, &config)
    };
    let serve = |client, connection| {
        let mut secured = certificates.serve(connection);
        assert!(!secured.message().0.to_lowercase().contains("proxy-authorization"));
        Stream::begin(client, secured).finish();
    };

    let proxy = start("other.test");
    let client = proxy.send(&post(CHAT, STREAM_BODY));
    let mut tunnel = egress.accept();
    let head = tunnel.head();
    assert!(
        head.starts_with(&format!("CONNECT localhost:{port} ")) && head.contains("Basic dTpw"),
        "{head}"
    );
    tunnel.send("HTTP/1.1 200 OK\r\n\r\n");
    serve(client, tunnel);

    let proxy = start("other.test, localhost");
    serve(proxy.send(&post(CHAT, STREAM_BODY)), upstream.accept());
    assert!(!egress.has_new_connection());
}

#[test]
fn a_request_with_any_transfer_coding_but_one_chunked_is_refused() {
    let rig = Rig::new();
    for codings in ["gzip, chunked", "chunked, chunked", "identity\r\nTransfer-Encoding: chunked"] {
        let head =
            format!("POST {CHAT} HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: {codings}\r\n\r\n");
        let mut client = rig.proxy.send(&(head + "2\r\n{}\r\n0\r\n\r\n"));
        assert_eq!(client.error_response(), (501, "bad_transfer_coding".into()));
        assert_eq!(rig.proxy.record()["outcome"], "rejected");
    }
    assert!(!rig.upstream.has_new_connection());
}

#[test]
fn a_responses_other_transfer_codings_stay_with_its_body() {
    let rig = Rig::new();
    for (codings, body) in [
        ("gzip, chunked", "1\r\na\r\n0\r\n\r\n"),
        ("gzip\r\nTransfer-Encoding: chunked", "1\r\na\r\n0\r\n\r\n"),
        ("gzip", "a"),
    ] {
        let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
        upstream.send(format!(
            "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: {codings}\r\n\r\n{body}"
        ));
        drop(upstream);
        let head = client.head();
        assert!(head.contains("Transfer-Encoding: gzip, chunked\r\n"), "{head}");
        assert_eq!(client.chunks(), (b"a".into(), true));
    }
}

#[test]
fn the_proxys_own_errors_have_a_date() {
    let rig = Rig::new();
    let head = rig.proxy.send("GET /.. HTTP/1.1\r\nHost: x\r\n\r\n").head();
    let date = head.lines().find_map(|line| line.strip_prefix("date: ")).unwrap();
    assert!(httpdate::parse_http_date(date).unwrap().elapsed().unwrap().as_secs() < 60);
}
