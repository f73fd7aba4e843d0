//! Bytes pass unchanged and at once.

use crate::rig::*;

#[test]
fn heads_keep_their_order_case_and_duplicates() {
    let rig = Rig::new();
    let mut client = rig.proxy.send(
        "GET /a%2Fb//c?q=%zz&q HTTP/1.1\r\nHost: x\r\nX-b: 1\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\
         AUTHORIZATION: k\r\nx-Twice: 1\r\nx-Twice: 2\r\nKeep-Alive: 5\r\n\r\n",
    );
    let mut upstream = rig.upstream.accept();
    let expected = format!(
        "GET /a%2Fb//c?q=%zz&q HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nX-b: 1\r\n\
         AUTHORIZATION: k\r\nx-Twice: 1\r\nx-Twice: 2\r\n\r\n",
        rig.upstream.port
    );
    assert_eq!(upstream.head(), expected);

    let redirect = "HTTP/1.1 307 Elsewhere\r\nLocation: /b\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\
                    Content-Length: 0\r\n\r\n";
    upstream.send(redirect);
    assert_eq!(client.head(), redirect);
}

#[test]
fn each_piece_of_both_bodies_is_passed_on_before_the_next_is_sent() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let mut client =
            rig.proxy.send("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n");
        let mut upstream = rig.upstream.accept();
        upstream.head();
        for piece in [&b"{\"mod"[..], b"el\":\"late\"}", b""] {
            client.send_chunk(piece);
            assert_eq!(upstream.chunk().unwrap(), piece);
        }
        Stream::begin_on(path, client, upstream)
            .relay(ROLE)
            .relay(&WORD[..9])
            .relay(&WORD[9..])
            .finish();
        let record = rig.proxy.record();
        assert_eq!((&record["model"], &record["token_events"]), (&"late".into(), &1.into()));
    });
}

#[test]
fn only_a_stream_is_marked_for_nginx_and_only_if_it_is_not_already() {
    let rig = Rig::new();
    for (headers, expected) in [
        ("Content-Type: text/event-stream", Some("no")),
        ("Content-Type: text/event-stream\r\nX-Accel-Buffering: yes", Some("yes")),
        ("Content-Type: application/json", None),
    ] {
        let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
        upstream.send(format!("HTTP/1.1 200 OK\r\n{headers}\r\nConnection: close\r\n\r\n"));
        let head = client.head().to_lowercase();
        assert_eq!(
            head.lines().find_map(|line| line.strip_prefix("x-accel-buffering: ")),
            expected
        );
    }
}

#[test]
fn the_model_is_found_after_megabytes_of_prompt() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let prompt = r#"\"model\":\"decoy\" \\"#.repeat(150_000);
        let request = post(CHAT, &format!(r#"{{"prompt":"{prompt}","model":"last"}}"#));
        let mut client = rig.proxy.connect();
        let sending = std::thread::spawn(move || {
            client.send(request);
            client
        });
        let mut upstream = rig.upstream.accept();
        assert!(
            upstream.message().1.ends_with(format!(r#"{prompt}","model":"last"}}"#).as_bytes())
        );
        Stream::begin_on(path, sending.join().unwrap(), upstream).finish();
        assert_eq!(rig.proxy.record()["model"], "last");
    });
}

#[test]
fn a_body_that_is_not_json_passes_too() {
    let rig = Rig::new();
    rig.stream_for("\u{0}{{{\"model").relay(WORD).finish();
    assert_eq!(rig.proxy.record()["model"], "unknown");
}

#[test]
fn replies_with_no_body_leave_both_connections_usable() {
    let rig = Rig::new();
    let (mut client, mut upstream) = (rig.proxy.connect(), None);
    for (method, reply) in [
        ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 42\r\n\r\n"),
        ("DELETE", "HTTP/1.1 204 No Content\r\n\r\n"),
        ("GET", "HTTP/1.1 304 Not Modified\r\nETag: \"a\"\r\n\r\n"),
        ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
    ] {
        client.send(format!("{method} / HTTP/1.1\r\nHost: x\r\n\r\n"));
        let upstream = upstream.get_or_insert_with(|| rig.upstream.accept());
        upstream.head();
        upstream.send(reply);
        assert_eq!(client.head(), reply);
        assert_eq!(rig.proxy.record()["outcome"], "ok");
    }
    assert!(!rig.upstream.has_new_connection());
}

#[test]
fn trailers_pass() {
    let rig = Rig::new();
    let mut client = rig.proxy.send("GET / HTTP/1.1\r\nHost: x\r\nTE: trailers\r\n\r\n");
    let mut upstream = rig.upstream.accept();
    upstream.head();
    upstream.send("HTTP/1.1 200 OK\r\nTrailer: sum\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nsum: 1\r\n\r\n");
    client.head();
    assert_eq!(client.head(), "1\r\na\r\n0\r\nsum: 1\r\n\r\n");
}

#[test]
fn a_stream_keeps_its_head_and_its_chunk_boundaries() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
        let fields = "X-Accel-Buffering: no\r\nx-B: 1\r\nx-B: 2\r\n";
        let head = path.head().replace("OK\r\n", &format!("Fine\r\n{fields}"));
        upstream.send(format!("{head}1\r\na\r\n02;x=y\r\nbc\r\n"));
        assert_eq!(client.head(), head);
        upstream.send("0\r\n\r\n");
        assert_eq!(client.head(), "1\r\na\r\n2\r\nbc\r\n0\r\n\r\n");
    });
}
