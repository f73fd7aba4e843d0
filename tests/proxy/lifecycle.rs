//! Draining on SIGTERM, and reloading on SIGHUP.

use std::net::TcpStream;

use crate::rig::*;

const RELOADED: &str = "Reloaded the config";

fn await_unready(proxy: &Proxy) {
    eventually("readiness to fail", || (proxy.admin("/readyz").0 == 503).then_some(()));
}

fn route_to(upstream: &Upstream, keys: &str) -> String {
    format!("routes: [{{name: r, upstream: '{}', {keys}}}]", upstream.url())
}

#[test]
fn a_drain_closes_idle_connections_and_lets_streams_finish() {
    let mut rig = Rig::with("drain_delay: 0s", "");
    let (mut idle, mut open) = (rig.stream(), rig.stream());
    idle.finish();
    rig.proxy.signal("TERM");
    await_unready(&rig.proxy);
    assert!(idle.client.is_closed());
    assert!(TcpStream::connect(rig.proxy.address).is_err());
    open.relay(WORD).finish();
    rig.proxy.expect_clean_exit();
    assert_eq!(rig.proxy.file("log").matches(r#""outcome":"ok""#).count(), 2);
}

#[test]
fn during_the_delay_requests_are_served_and_told_not_to_return() {
    let mut rig = Rig::with("drain_delay: 5m", "");
    rig.proxy.signal("TERM");
    await_unready(&rig.proxy);
    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send("HTTP/1.1 204 No Content\r\n\r\n");
    assert!(client.head().to_lowercase().contains("connection: close"));
    // A second signal ends the wait.
    rig.proxy.signal("TERM");
    rig.proxy.expect_clean_exit();
}

#[test]
fn at_the_deadline_streams_are_cut_and_logged() {
    let mut rig = Rig::with("drain_timeout: 100ms", "");
    let mut stream = rig.stream();
    rig.proxy.signal("TERM");
    assert_eq!(stream.client.chunk(), None);
    rig.proxy.expect_clean_exit();
    assert_eq!(rig.proxy.record()["outcome"], "shutdown");
}

#[test]
fn a_reload_moves_new_requests_and_keeps_streams_and_counts() {
    let mut rig = Rig::with("", "slo: {ttft: 1h, duration: 1h}");
    let mut before = rig.stream();
    before.relay(WORD);
    rig.upstream = Upstream::new();
    rig.proxy.reload(&route_to(&rig.upstream, "slo: {ttft: 2h}"), RELOADED);
    rig.stream().relay(WORD).finish();
    before.finish();
    rig.proxy.expect("slo_requests_total slo=ttft result=met", 2);
    rig.proxy.expect("requests_total model=m outcome=ok", 2);
    rig.proxy.expect("slo_threshold_seconds", 7200);
}

#[test]
fn a_bad_file_leaves_the_old_config_running_and_the_log_is_still_reopened() {
    let rig = Rig::new();
    let folder = rig.proxy.folder.path();
    std::fs::rename(folder.join("log"), folder.join("log.1")).unwrap();
    rig.proxy.reload("rutes: []", "did you mean `routes`");
    rig.proxy.expect("config_last_reload_successful", 0);
    rig.stream().finish();
    assert_eq!(rig.proxy.record()["outcome"], "ok");

    let needs_restart = format!("buckets: {{itl_seconds: [1]}}\n{}", route_to(&rig.upstream, ""));
    rig.proxy.reload(&needs_restart, "`buckets` has changed, which needs a restart");
    rig.proxy.expect("config_last_reload_successful", 1);
}

#[test]
fn a_reload_replaces_the_certificate() {
    let (old, new) = (Certificates::new(), Certificates::new());
    let rig = Rig::with(&old.setting(), "");
    let is_served =
        |by: &Certificates| by.call(rig.proxy.connect()).try_send(post(CHAT, STREAM_BODY));
    assert_eq!([&old, &new].map(is_served), [true, false]);
    rig.proxy.reload(&format!("{}\n{}", new.setting(), route_to(&rig.upstream, "")), RELOADED);
    assert_eq!([&old, &new].map(is_served), [false, true]);
}

#[test]
fn a_reload_closes_the_old_pool_even_while_a_stream_outlives_it() {
    let rig = Rig::with("", "pool_idle_timeout: 1h");
    // Enough that every worker has one.
    let _open = Vec::from_iter(
        (0..std::thread::available_parallelism().unwrap().get()).map(|_| rig.stream()),
    );
    let (mut client, mut pooled) = rig.send_request(STREAM_BODY);
    pooled.send("HTTP/1.1 204 No Content\r\n\r\n");
    client.head();
    rig.proxy.reload(&route_to(&rig.upstream, ""), RELOADED);
    assert!(pooled.is_closed());
}
