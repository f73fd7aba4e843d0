//! Draining on SIGTERM.

use std::net::TcpStream;

use crate::rig::*;

fn await_unready(proxy: &Proxy) {
    eventually("readiness to fail", || (proxy.admin("/readyz").0 == 503).then_some(()));
}

#[test]
fn a_drain_closes_idle_connections_and_lets_streams_finish() {
    on_both_paths(|path| {
        let mut rig = Rig::with("drain_delay: 0s", "");
        let (mut idle, mut open) = (rig.stream_on(path), rig.stream_on(path));
        idle.finish();
        rig.proxy.signal("TERM");
        await_unready(&rig.proxy);
        assert!(idle.client.is_closed());
        assert!(TcpStream::connect(rig.proxy.address).is_err());
        open.relay(WORD).finish();
        rig.proxy.expect_clean_exit();
        assert_eq!(rig.proxy.file("log").matches(r#""outcome":"ok""#).count(), 2);
    });
}

#[test]
fn during_the_delay_requests_are_served_and_told_not_to_return() {
    let mut rig = Rig::with("drain_delay: 5m", "");
    rig.proxy.signal("TERM");
    await_unready(&rig.proxy);
    let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
    upstream.send(EMPTY);
    assert!(client.head().to_lowercase().contains("connection: close"));
    // A second signal ends the wait.
    rig.proxy.signal("TERM");
    rig.proxy.expect_clean_exit();
}

#[test]
fn at_the_deadline_streams_are_cut_and_logged() {
    on_both_paths(|path| {
        let mut rig = Rig::with("drain_timeout: 100ms", "");
        let mut stream = rig.stream_on(path);
        rig.proxy.signal("TERM");
        assert_eq!(stream.client.chunk(), None);
        rig.proxy.expect_clean_exit();
        assert_eq!(rig.proxy.record()["outcome"], "shutdown");
    });
}

#[test]
fn an_idle_http2_client_that_reads_nothing_does_not_hold_a_stop_up() {
    let mut rig = Rig::with("drain_delay: 0s", "");
    let mut client = Http2Peer::client(rig.proxy.connect());
    assert_eq!(client.frame().kind, Frame::SETTINGS);
    rig.proxy.signal("TERM");
    rig.proxy.expect_clean_exit();
    while client.frame().kind != Frame::GOAWAY {}
}

#[test]
fn a_stream_that_starts_during_the_delay_is_its_connections_last() {
    on_both_paths(|path| {
        let rig = Rig::with("drain_delay: 5m", "");
        rig.proxy.signal("TERM");
        await_unready(&rig.proxy);
        let mut stream = rig.stream_on(path);
        stream.relay(WORD).finish();
        assert!(stream.client.is_closed());
    });
}
