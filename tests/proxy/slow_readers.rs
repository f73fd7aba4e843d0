//! Clients that read a stream more slowly than it is sent.

use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use crate::rig::*;

/// Comments, which are cheap to measure.
fn filler() -> String {
    format!(":{}\n\n", "x".repeat(1 << 20))
}

/// Sends until the proxy closes the connection.
fn send_for_ever(mut upstream: RawConnection) -> JoinHandle<()> {
    let chunk = format!("{:x}\r\n{}\r\n", filler().len(), filler());
    spawn(move || while upstream.try_send(&chunk) {})
}

#[test]
fn a_client_that_pauses_gets_every_byte_and_the_upstream_is_not_blamed_for_the_pause() {
    on_both_paths(|path| {
        let rig = Rig::with("", "idle_timeout: 2s");
        let Stream { mut client, mut upstream } = rig.stream_on(path);
        // More than the kernel's buffers take.
        let body = [WORD, &filler().repeat(48), WORD, END].concat();
        let sent = body.clone();
        let sending = spawn(move || [sent.as_bytes(), b""].map(|data| upstream.send_chunk(data)));
        sleep(Duration::from_secs(3));
        assert!(!sending.is_finished(), "the proxy read more than it could write");
        assert!(client.chunks() == (body.into_bytes(), true));
        let record = rig.proxy.record();
        assert!(record["outcome"] == "ok" && record["token_events"] == 2, "{record}");
    });
}

#[test]
fn a_client_that_never_reads_is_cut_off_at_client_timeout() {
    on_both_paths(|path| {
        let rig = Rig::with("client_timeout: 300ms", "");
        let Stream { client: _client, upstream } = rig.stream_on(path);
        send_for_ever(upstream).join().unwrap();
        assert_eq!(rig.proxy.record()["outcome"], "client_cancelled");
        rig.proxy.expect("in_flight", 0);
    });
}

#[test]
fn a_client_that_leaves_with_bytes_unread_closes_the_upstream_connection() {
    on_both_paths(|path| {
        let rig = Rig::new();
        let Stream { mut client, upstream } = rig.stream_on(path);
        let sending = send_for_ever(upstream);
        client.take(1 << 20);
        drop(client);
        sending.join().unwrap();
        assert_eq!(rig.proxy.record()["outcome"], "client_cancelled");
    });
}
