//! When an upstream connection is used again, and when it is not.

use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::rig::*;

const EMPTY: &str = "HTTP/1.1 204 No Content\r\n\r\n";
const REST: Duration = Duration::from_millis(100);

/// One client connection, so that one worker and its pool take every request.
struct Caller {
    rig: Rig,
    client: Wire,
}

impl Caller {
    fn new() -> Self {
        let rig = Rig::with("", "pool_idle_timeout: 1h");
        Self { client: rig.proxy.connect(), rig }
    }

    /// A request that must open a connection, which is returned.
    #[track_caller]
    fn call(&mut self, answer: &str) -> Wire {
        self.client.send(post(CHAT, ASK));
        let mut upstream = self.rig.upstream.accept();
        self.answer(&mut upstream, answer);
        upstream
    }

    #[track_caller]
    fn call_again(&mut self, upstream: &mut Wire) {
        self.client.send(post(CHAT, ASK));
        self.answer(upstream, EMPTY);
    }

    #[track_caller]
    fn answer(&mut self, upstream: &mut Wire, answer: &str) {
        upstream.message();
        upstream.send(answer);
        assert!(self.client.head().starts_with("HTTP/1.1 204"));
    }

    /// Of two requests in a row, the second must not take the first one's connection too soon.
    #[track_caller]
    fn expect_rest(&mut self, answer: &str) {
        let start = Instant::now();
        let mut resting = self.call(answer);
        let reuse = spawn(move || {
            resting.is_closed();
            start.elapsed()
        });
        self.client.send(post(CHAT, ASK));
        let has_connected = eventually("the second request", || {
            let has_connected = self.rig.upstream.has_caller();
            (has_connected || reuse.is_finished()).then_some(has_connected)
        });
        // On a slow machine, the rest may be over by then.
        assert!(has_connected || reuse.join().unwrap() >= REST, "it was reused at once");
    }
}

#[test]
fn a_connection_is_reused_at_once_even_after_another_was_closed_with_notice() {
    let mut caller = Caller::new();
    drop(caller.call("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"));
    let mut upstream = caller.call(EMPTY);
    caller.call_again(&mut upstream);
}

#[test]
fn connections_rest_once_the_upstream_has_closed_one_without_notice() {
    let mut caller = Caller::new();
    for _ in 0..3 {
        drop(caller.call(EMPTY));
        sleep(Duration::from_millis(20));
    }
    caller.expect_rest(EMPTY);
}

#[test]
fn connections_rest_once_a_request_has_crossed_a_close() {
    let mut caller = Caller::new();
    let mut upstream = caller.call(EMPTY);
    caller.client.send(post(CHAT, ASK));
    upstream.message();
    drop(upstream);
    assert_eq!(caller.client.refusal(), (502, "upstream_failed".into()));
    caller.expect_rest(EMPTY);
}

#[test]
fn connections_to_llama_cpp_rest_from_the_start_and_are_then_reused() {
    const ANSWER: &str = "HTTP/1.1 204 No Content\r\nServer: llama.cpp\r\n\r\n";
    Caller::new().expect_rest(ANSWER);

    let mut caller = Caller::new();
    let mut upstream = caller.call(ANSWER);
    sleep(REST);
    caller.call_again(&mut upstream);
}

#[test]
fn a_pooled_connection_is_closed_when_it_has_been_idle_or_is_old() {
    for keys in ["pool_idle_timeout: 50ms", "pool_idle_timeout: 1h, pool_max_age: 50ms"] {
        let rig = Rig::with("", keys);
        let (mut client, mut upstream) = rig.ask(ASK);
        upstream.send(EMPTY);
        client.head();
        assert!(upstream.is_closed());
    }
}
