//! Which upstream a request reaches, and how.

use crate::rig::*;

#[test]
fn the_longest_prefix_wins_by_whole_segments_and_then_the_host() {
    let upstream = Upstream::new();
    let url = upstream.url();
    let proxy = Proxy::start(&format!(
        "routes:
          - {{name: rest, upstream: '{url}/rest'}}
          - {{name: short, path_prefix: /a, upstream: '{url}/short/'}}
          - {{name: long, path_prefix: /a/b/, upstream: '{url}'}}
          - {{name: host, path_prefix: /a, host: LLM.test, upstream: '{url}/host'}}"
    ));
    for (host, target, expected) in [
        ("x", "/a/c?q", "/short/c?q"),
        ("x", "/a/b/c", "/c"),
        ("x", "/a/b?q", "/?q"),
        ("x", "/ab", "/rest/ab"),
        ("llm.test:80", "/a/c", "/host/c"),
        ("x", "http://llm.test/a", "/host"),
    ] {
        let _client = proxy.send(&format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n"));
        let head = upstream.accept().head();
        assert!(head.starts_with(&format!("GET {expected} ")), "{target} became {head}");
    }
}

#[test]
fn a_request_that_fits_no_route_or_leaves_its_base_path_is_refused() {
    let rig = Rig::with("", "path_prefix: /a");
    let connect = format!("CONNECT 127.0.0.1:{}", rig.upstream.port);
    for (start, status, kind) in [
        ("GET /b", 404, "no_route"),
        ("GET /a/../b", 400, "bad_path"),
        ("GET /a/%2E%2e/b", 400, "bad_path"),
        (&connect, 405, "connect_method"),
    ] {
        let mut client = rig.proxy.send(&format!("{start} HTTP/1.1\r\nHost: x\r\n\r\n"));
        assert_eq!(client.error_response(), (status, kind.into()));
        assert_eq!(rig.proxy.record()["outcome"], "rejected");
    }
    assert!(!rig.upstream.has_new_connection());
}

#[test]
fn an_https_upstream_is_trusted_through_its_ca_file_and_not_without() {
    let (upstream, certificates) = (Upstream::new(), Certificates::new());
    let url = format!("https://localhost:{}", upstream.port);
    let stranger = Certificates::new();
    let proxy = Proxy::start(&format!(
        "routes:
          - {{name: trusting, upstream: '{url}', ca_file: '{}'}}
          - {{name: wary, path_prefix: /wary, upstream: '{url}', ca_file: '{}'}}",
        certificates.path("cert.pem"),
        stranger.path("cert.pem"),
    ));
    let client = proxy.send(&post(CHAT, STREAM_BODY));
    let mut secured = certificates.serve(upstream.accept());
    assert_eq!(secured.message().1, STREAM_BODY.as_bytes());
    Stream::begin(client, secured).relay(WORD).finish();

    let mut client = proxy.send(&post("/wary", STREAM_BODY));
    assert!(certificates.serve(upstream.accept()).is_closed());
    assert_eq!(client.error_response(), (502, "upstream_tls".into()));
}
