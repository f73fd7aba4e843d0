//! What happens at each limit.

use std::process::Command;

use crate::rig::*;

#[test]
fn past_max_in_flight_a_request_is_refused_until_there_is_room() {
    let rig = Rig::with("max_in_flight: 1", "slo: {ttft: 1h}");
    let mut first = rig.stream();
    let head = rig.proxy.send(&post(CHAT, STREAM_BODY)).head().to_lowercase();
    assert!(head.starts_with("http/1.1 503") && head.contains("retry-after: 1"), "{head}");
    rig.proxy.expect("slo_requests_total slo=ttft result=throttled", 1);
    first.finish();
    rig.stream().finish();
}

#[test]
fn a_huge_head_is_refused() {
    let rig = Rig::new();
    let mut client =
        rig.proxy.send(&format!("GET / HTTP/1.1\r\nX-Huge: {}\r\n\r\n", "x".repeat(200_000)));
    assert!(client.head().starts_with("HTTP/1.1 431"));
}

#[test]
fn running_out_of_descriptors_harms_no_open_stream_and_passes() {
    let upstream = Upstream::new();
    let limit = 64 + 8 * std::thread::available_parallelism().unwrap().get();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"])
        .arg(command().get_program());
    let proxy =
        Proxy::launch(limited, &format!("routes: [{{name: r, upstream: '{}'}}]", upstream.url()));
    let rig = Rig { proxy, upstream };
    let mut stream = rig.stream();
    let idle_clients: Vec<_> = (0..limit).map(|_| rig.proxy.connect()).collect();
    eventually("a warning", || rig.proxy.file("stderr").find("Cannot accept connections"));
    stream.relay(WORD).finish();
    drop(idle_clients);
    rig.proxy.expect("requests_total outcome=ok", 1);
    rig.stream().finish();
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_on_a_full_disk_drops_lines_and_no_request() {
    let rig = Rig::new();
    let log = rig.proxy.folder.path().join("log");
    std::fs::remove_file(&log).unwrap();
    std::os::unix::fs::symlink("/dev/full", log).unwrap();
    rig.proxy
        .reload(&format!("routes: [{{name: r, upstream: '{}'}}]", rig.upstream.url()), "Reloaded");
    rig.stream().relay(WORD).finish();
    rig.proxy.expect("request_log_dropped_total", 1);
}
