//! What goes to stderr, in each format and at each level.

use serde_json::Value;

use crate::rig::*;

/// A proxy whose one request has failed, and whose client has left.
fn after_a_failure(flags: &[&str]) -> Proxy {
    let upstream = Upstream::new();
    let proxy = Proxy::with_flags(command(), flags, &upstream.route(""));
    let mut rig = Rig { proxy, upstream };
    let (mut client, _) = rig.send_request(r#"{"model":"two\nlines"}"#);
    assert_eq!(client.error_response().0, 502);
    drop(client);
    rig.proxy.signal("INT");
    rig.proxy.expect_clean_exit();
    rig.proxy
}

#[test]
fn in_json_every_line_is_an_object_and_debug_says_why_things_ended() {
    let stderr = after_a_failure(&["--log-format", "json", "--log-level", "debug"]).file("stderr");
    let lines =
        Vec::from_iter(stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(lines.iter().all(|line| line["level"].is_string() && line["timestamp"].is_string()));
    for (message, reason) in [
        ("A request did not succeed", "may have run the request"),
        ("Closed an HTTP/1.1 upstream connection", "the upstream closed it"),
        ("Closed a client connection", ""),
    ] {
        let line = lines.iter().find(|line| line["message"] == message).expect(message);
        assert!(line["reason"].as_str().unwrap().contains(reason), "{line}");
    }
}

#[test]
fn text_from_a_request_cannot_start_a_line() {
    let stderr = after_a_failure(&["--log-level", "debug"]).file("stderr");
    assert!(stderr.contains(r"two\nlines"), "{stderr}");
}

#[test]
fn by_default_there_are_warnings_and_no_debug_lines() {
    let stderr = after_a_failure(&[]).file("stderr");
    assert!(stderr.contains("may have run") && !stderr.contains("Closed"), "{stderr}");
}
