//! Draining on SIGTERM.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use crate::rig::*;

const LOG_LINES: usize = 500;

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

/// Makes far more lines than a pipe holds, and stops the proxy.
fn stop_with_unread_log(config: &str, log: impl Into<Stdio>) -> Proxy {
    let mut command = command();
    command.stdout(log);
    let config =
        format!("request_log: stdout\ndrain_delay: 0s\n{config}\n{}", Upstream::new().route(""));
    let proxy = Proxy::launch(command, &config);
    let mut client = proxy.connect();
    for _ in 0..LOG_LINES {
        client.send("GET /.. HTTP/1.1\r\nHost: x\r\n\r\n");
        client.error_response();
    }
    drop(client);
    proxy.signal("TERM");
    proxy
}

#[test]
fn a_stop_waits_for_a_log_that_is_still_being_read_from_a_pipe_or_a_socket() {
    let (pipe, socket) = (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
    let ends: [(OwnedFd, OwnedFd); 2] =
        [(pipe.0.into(), pipe.1.into()), (socket.0.into(), socket.1.into())];
    for (reader, writer) in ends {
        let mut proxy = stop_with_unread_log("", writer);
        // At this pace, it takes over 2 s to empty a socket's buffer.
        let pause = |index| sleep(Duration::from_millis(if index < 100 { 30 } else { 0 }));
        let lines = BufReader::new(File::from(reader)).lines().enumerate();
        assert_eq!(lines.inspect(|&(index, _)| pause(index)).count(), LOG_LINES);
        proxy.expect_clean_exit();
        assert!(!proxy.file("stderr").contains("the log lost"));
    }
}

#[test]
fn a_stop_says_how_many_lines_it_loses_at_the_deadline_or_to_a_reader_that_has_stopped() {
    for (config, reads_slowly) in [("drain_timeout: 1s", true), ("", false)] {
        let (reader, writer) = std::io::pipe().unwrap();
        let (mut proxy, log) =
            (stop_with_unread_log(config, writer), BufReader::new(reader).lines());
        if !reads_slowly {
            proxy.expect_clean_exit();
        }
        let pause = Duration::from_millis(if reads_slowly { 15 } else { 0 });
        let read = log.inspect(|_| sleep(pause)).count();
        proxy.expect_clean_exit();
        let messages = proxy.file("stderr");
        let count = messages.split_once("the log lost ").unwrap().1.split(' ').next().unwrap();
        // A write may complete between the count and the exit.
        let lost = count.parse::<usize>().unwrap();
        assert!((LOG_LINES..LOG_LINES + 20).contains(&(read + lost)), "{read} and {lost}");
    }
}
