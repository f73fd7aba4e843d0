//! What a web page cannot reach by DNS rebinding, and keys that must not be shown.

use crate::rig::*;

fn get(path: &str, host: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n")
}

fn admin_status(proxy: &Proxy, path: &str, host: &str) -> u16 {
    let mut client = proxy.connect_to_admin();
    client.send(get(path, host));
    let (head, body) = client.message();
    let status = head[9..12].parse().unwrap();
    assert_eq!(status == 403, String::from_utf8(body).unwrap().contains("`admin_hosts`"));
    status
}

#[test]
fn a_loopback_admin_listener_serves_only_local_and_listed_names() {
    let rig = Rig::new();
    let statuses = |host| {
        ["/", "/metrics", "/live.json", "/healthz", "/readyz"]
            .map(|path| admin_status(&rig.proxy, path, host))
    };
    let (served, refused) = ([200; 5], [403, 403, 403, 200, 200]);
    assert_eq!(["localhost:1", "[::1]", "a.example.com"].map(statuses), [served, served, refused]);

    rig.proxy.reload(
        &format!("admin_hosts: ['*.Example.com:80']\n{}", rig.upstream.route("")),
        RELOADED,
    );
    assert_eq!(["A.example.com.:9484", "example.com.example.org"].map(statuses), [served, refused]);
}

#[test]
fn an_admin_listener_on_every_interface_serves_any_name() {
    let config = Upstream::new().route("");
    let proxy = Proxy::with_flags(command(), &["--admin-listen", "0.0.0.0:0"], &config);
    assert_eq!(admin_status(&proxy, "/metrics", "a.example.com"), 200);
}

#[test]
fn between_two_local_ends_the_upstream_sees_a_name_that_is_not_local() {
    let sent_host = |flags: &[&str], keys: &str, host: &str| {
        let upstream = Upstream::new();
        let proxy = Proxy::with_flags(command(), flags, &upstream.route(keys));
        let _client = proxy.send(&get("/api/tags", host));
        let head = upstream.accept().head();
        let host = head.lines().find_map(|line| line.strip_prefix("Host: ")).unwrap();
        host.replace(&format!("127.0.0.1:{}", upstream.port), "its own")
    };
    assert_eq!(sent_host(&[], "", "a.example.com:80"), "a.example.com:80");
    assert_eq!(sent_host(&[], "", "localhost:80"), "its own");
    assert_eq!(sent_host(&[], "host: a.example.com", "a.example.com"), "its own");
    assert_eq!(sent_host(&[], "host_header: model", "a.example.com"), "model");
    assert_eq!(sent_host(&["--listen", "0.0.0.0:0"], "", "a.example.com"), "its own");
}

#[test]
fn a_key_in_a_path_is_forwarded_and_is_shown_nowhere() {
    const SECRET: &str = "4f9c2b7e4f9c2b7e4f9c2b7e";
    let upstream = Upstream::new();
    let config = format!(
        "routes: [{{name: r, path_prefix: /hf_{SECRET}, upstream: '{}/xai-{SECRET}'}}]",
        upstream.url()
    );
    let proxy = Proxy::with_flags(command(), &["--log-level", "debug"], &config);
    for (path, fields, logged) in [
        (format!("/sk-{SECRET}{CHAT}"), String::new(), "/…/…/v1/chat/completions"),
        (
            format!("/{SECRET}{CHAT}"),
            format!("Authorization: Bearer {SECRET}\r\n"),
            "/…/…/v1/chat/completions",
        ),
        (
            format!("/{SECRET}:predict"),
            format!("Cookie: a=b; session={SECRET}\r\n"),
            "/…/…:predict",
        ),
        (format!("/{SECRET}{CHAT}?key={SECRET}"), String::new(), "/…/…/v1/chat/completions"),
        (
            format!("/v1/models/AIza{SECRET}:generateContent"),
            String::new(),
            "/…/v1/models/…:generateContent",
        ),
    ] {
        let request =
            post(&format!("/hf_{SECRET}{path}"), "{}").replace("Host", &format!("{fields}Host"));
        let (mut client, mut connection) = (proxy.send(&request), upstream.accept());
        assert!(connection.message().0.starts_with(&format!("POST /xai-{SECRET}{path} ")));
        drop(connection);
        assert_eq!(client.error_response().0, 502);
        assert_eq!(proxy.record()["path"], logged);
    }
    eventually("the debug log", || {
        (proxy.file("stderr").matches("did not succeed").count() == 5).then_some(())
    });
    for shown in [
        proxy.file("log"),
        proxy.file("stderr"),
        proxy.admin("/live.json").1,
        proxy.admin("/metrics").1,
    ] {
        assert!(!shown.contains(SECRET), "{shown}");
    }
}
