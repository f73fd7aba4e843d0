//! Keeping within `max_memory`, and what a request holds while it waits.

use std::net::{TcpListener, TcpStream};

use bytes::Bytes;
use socket2::SockRef;
use tokio::task::JoinSet;

use crate::rig::*;

/// With a full backlog, the kernel drops each SYN.
fn full_upstream() -> (u16, impl Sized) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    SockRef::from(&listener).listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    (address.port(), (listener, TcpStream::connect(address).unwrap()))
}

#[test]
fn near_max_memory_new_requests_are_refused_and_all_else_goes_on() {
    let rig = Rig::with("", "slo: {ttft: 1h}");
    let mut stream = rig.stream();
    rig.proxy
        .reload(&format!("max_memory: 1MiB\n{}", rig.upstream.route("slo: {ttft: 1h}")), RELOADED);

    let mut refused = rig.proxy.send(&post(CHAT, STREAM_BODY));
    assert_eq!(refused.error_response(), (503, "out_of_memory".into()));
    assert!(refused.is_closed() && !rig.upstream.has_new_connection());
    let record = rig.proxy.record();
    assert!(record["outcome"] == "rejected" && record["error_type"] == "out_of_memory", "{record}");
    assert_eq!(record["model"], "m");
    rig.proxy.expect("slo_requests_total slo=ttft result=throttled", 1);
    assert_eq!(rig.proxy.admin("/healthz").0, 200);
    assert!(eventually("a warning", || rig.proxy.file("stderr").find("near max_memory")) > 0);
    stream.relay(WORD).finish();
    assert_eq!(rig.proxy.record()["token_events"], 1);

    rig.proxy.reload(&format!("max_memory: off\n{}", rig.upstream.route("")), RELOADED);
    rig.stream().finish();
}

#[test]
fn near_max_memory_idle_connections_are_closed_and_one_with_a_stream_is_not() {
    let rig = Rig::new();
    let (mut stream, mut idle) = (rig.stream(), rig.proxy.connect());
    let mut http2 = Http2Peer::client(rig.proxy.connect());
    assert_eq!(http2.frame().kind, Frame::SETTINGS);
    rig.proxy.reload(
        &format!("max_memory: 1MiB\n{}", rig.upstream.route("")),
        "max_memory leaves no room",
    );
    assert!(idle.is_closed());
    http2.wait_for_close();
    stream.relay(WORD).finish();
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_burst_of_large_prompts_is_admitted_only_as_far_as_it_fits() {
    let (port, _full) = full_upstream();
    let route =
        format!("routes: [{{name: r, upstream: 'http://127.0.0.1:{port}', connect_timeout: 1h}}]");
    let proxy = Proxy::start(&format!("max_memory: 96MiB\n{route}"));
    let socket = tokio::net::TcpStream::connect(proxy.address).await.unwrap();
    let (client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let (prompt, mut responses) = (Bytes::from(vec![b' '; 400_000]), JoinSet::new());
    for _ in 0..900 {
        let request =
            http::Request::post("http://localhost/upload").header("content-length", prompt.len());
        let mut client = client.clone().ready().await.unwrap();
        let (response, mut upload) = client.send_request(request.body(()).unwrap(), false).unwrap();
        upload.send_data(prompt.clone(), true).unwrap();
        responses.spawn(response);
    }
    // Each request reserves 144 KiB, so fewer than half can have been admitted.
    for _ in 0..450 {
        assert_eq!(responses.join_next().await.unwrap().unwrap().unwrap().status(), 503);
    }
    assert!(proxy.metric("in_flight").unwrap() > 50.0);
}

/// All of the requests are in the kernel before the proxy reads any, which is the worst case.
#[test]
#[cfg(target_os = "linux")]
fn a_burst_on_many_connections_is_refused_before_it_has_taken_the_memory() {
    let proxy = Proxy::start(&Upstream::new().route(""));
    let limit = proxy.peak_resident_bytes() + (40 << 20) + cores() * (4 << 20);
    let (port, _full) = full_upstream();
    let route =
        format!("routes: [{{name: r, upstream: 'http://127.0.0.1:{port}', connect_timeout: 1h}}]");
    proxy.reload(&format!("request_log: off\nmax_memory: {}KiB\n{route}", limit >> 10), RELOADED);
    let mut clients = Vec::from_iter((0..200).map(|_| Http2Peer::client(proxy.connect())));
    clients.iter_mut().for_each(|client| _ = client.frame());
    proxy.pause();
    clients.iter_mut().for_each(|client| client.start_uploads(100));
    proxy.signal("CONT");
    eventually("every request to be admitted or refused", || {
        (proxy.metric("in_flight")? + proxy.metric("requests_total")? == 20_000.0).then_some(())
    });
    assert!(proxy.peak_resident_bytes() < limit, "{} of {limit}", proxy.peak_resident_bytes());
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_short_body_is_read_while_its_request_waits_for_a_connection() {
    let (port, _full) = full_upstream();
    let class = "classes: [{name: listed, models: [long, m]}]";
    let proxy = Proxy::start(&format!(
        "routes: [{{name: r, upstream: 'http://127.0.0.1:{port}', connect_timeout: 1h, {class}}}]"
    ));
    let long = format!(r#"{{"model":"long","stream":true,"prompt":"{}"}}"#, "x".repeat(20_000));
    let _long = proxy.send(&post(CHAT, &long));
    proxy.expect("in_flight", 1);
    let _short = proxy.send(&post(CHAT, STREAM_BODY));
    proxy.expect("in_flight model=m", 1);
    // A tick would by now have found the model in what had been read.
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(proxy.metric("in_flight model=long"), Some(0.0));
}
