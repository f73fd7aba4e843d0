//! When an upstream connection is used again, and when it is not.

use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::rig::*;

const REUSE_DELAY: Duration = Duration::from_millis(100);

/// One client connection, so that one worker and its pool take every request.
struct PoolClient {
    rig: Rig,
    client: RawConnection,
}

impl PoolClient {
    fn new() -> Self {
        let rig = Rig::with("", "pool_idle_timeout: 1h");
        Self { client: rig.proxy.connect(), rig }
    }

    /// A request that must open a connection, which is returned.
    #[track_caller]
    fn call(&mut self, answer: &str) -> RawConnection {
        self.client.send(post(CHAT, STREAM_BODY));
        let mut upstream = self.rig.upstream.accept();
        self.answer(&mut upstream, answer);
        upstream
    }

    #[track_caller]
    fn call_again(&mut self, upstream: &mut RawConnection) {
        self.client.send(post(CHAT, STREAM_BODY));
        self.answer(upstream, EMPTY);
    }

    #[track_caller]
    fn answer(&mut self, upstream: &mut RawConnection, answer: &str) {
        upstream.message();
        upstream.send(answer);
        assert!(self.client.head().starts_with("HTTP/1.1 204"));
    }

    /// Of two requests in a row, the second must not take the first one's connection too soon.
    #[track_caller]
    fn expect_reuse_delay(&mut self, answer: &str) {
        let start = Instant::now();
        let mut pooled = self.call(answer);
        let reuse = spawn(move || {
            pooled.is_closed();
            start.elapsed()
        });
        self.client.send(post(CHAT, STREAM_BODY));
        let has_connected = eventually("the second request", || {
            let has_connected = self.rig.upstream.has_new_connection();
            (has_connected || reuse.is_finished()).then_some(has_connected)
        });
        // On a slow machine, the delay may be over by then.
        assert!(has_connected || reuse.join().unwrap() >= REUSE_DELAY, "it was reused at once");
    }
}

#[test]
fn a_connection_is_reused_at_once_even_after_another_was_closed_with_notice() {
    let mut pool_client = PoolClient::new();
    drop(pool_client.call("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
    let mut upstream = pool_client.call(EMPTY);
    pool_client.call_again(&mut upstream);
}

#[test]
fn reuse_is_delayed_once_a_close_has_come_together_with_the_end_of_a_body() {
    on_both_paths(|path| {
        let mut pool_client = PoolClient::new();
        let PoolClient { rig, client } = &mut pool_client;
        client.send(post(CHAT, STREAM_BODY));
        let mut upstream = rig.upstream.accept();
        upstream.message();
        upstream.send(path.head());
        client.head();
        rig.proxy.pause();
        upstream.send_chunk(b"");
        drop(upstream);
        rig.proxy.signal("CONT");
        assert_eq!(client.chunk(), Some(Vec::new()));
        pool_client.expect_reuse_delay(EMPTY);
    });
}

#[test]
fn reuse_is_delayed_once_the_upstream_has_closed_one_without_notice() {
    let mut pool_client = PoolClient::new();
    for _ in 0..3 {
        drop(pool_client.call(EMPTY));
        sleep(Duration::from_millis(20));
    }
    pool_client.expect_reuse_delay(EMPTY);
}

#[test]
fn reuse_is_delayed_once_a_request_has_failed_on_a_closed_connection() {
    let mut pool_client = PoolClient::new();
    let mut upstream = pool_client.call(EMPTY);
    pool_client.client.send(post(CHAT, STREAM_BODY));
    upstream.message();
    drop(upstream);
    assert_eq!(pool_client.client.error_response(), (502, "upstream_failed".into()));
    pool_client.expect_reuse_delay(EMPTY);
}

#[test]
fn reuse_is_delayed_from_the_start_for_llama_cpp() {
    const ANSWER: &str = "HTTP/1.1 204 No Content\r\nServer: llama.cpp\r\n\r\n";
    PoolClient::new().expect_reuse_delay(ANSWER);

    let mut pool_client = PoolClient::new();
    let mut upstream = pool_client.call(ANSWER);
    sleep(REUSE_DELAY);
    pool_client.call_again(&mut upstream);
}

#[test]
fn a_pooled_connection_is_closed_when_it_has_been_idle_or_is_old() {
    for keys in ["pool_idle_timeout: 50ms", "pool_idle_timeout: 1h, pool_max_age: 50ms"] {
        let rig = Rig::with("", keys);
        let (mut client, mut upstream) = rig.send_request(STREAM_BODY);
        upstream.send(EMPTY);
        client.head();
        assert!(upstream.is_closed());
    }
}

#[test]
fn a_client_that_breaks_off_its_upload_delays_no_reuse() {
    let mut pool_client = PoolClient::new();
    let mut upstream = pool_client.call(EMPTY);
    pool_client
        .client
        .send("POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n");
    upstream.head();
    pool_client.client.send("not a chunk\r\n");
    assert_eq!(pool_client.client.error_response(), (400, "upload_failed".into()));

    // With no connection open, the next one goes to the same worker.
    drop(pool_client.client);
    sleep(REUSE_DELAY);
    pool_client.client = pool_client.rig.proxy.connect();
    let mut upstream = pool_client.call(EMPTY);
    pool_client.call_again(&mut upstream);
}

#[test]
fn a_pool_survives_a_reload_that_leaves_its_connections_settings_alone() {
    let mut pool_client = PoolClient::new();
    let mut upstream = pool_client.call(EMPTY);
    let config = pool_client.rig.upstream.route("pool_idle_timeout: 1h, slo: {ttft: 1s}");
    pool_client.rig.proxy.reload(&config, RELOADED);
    pool_client.call_again(&mut upstream);
}
