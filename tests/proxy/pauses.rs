//! The proxy is stopped and continued, as under a CPU limit or on a busy host.

use std::thread::sleep;
use std::time::Duration;

use crate::rig::*;

#[test]
fn a_gap_that_only_a_pause_of_the_proxy_caused_is_not_slow() {
    on_both_paths(|path| {
        let rig = Rig::with("", "slo: {max_gap: 3s}");
        let mut stream = rig.stream_on(path);
        stream.relay(WORD).relay(WORD);
        rig.proxy.pause();
        stream.upstream.send_chunk(WORD.as_bytes());
        sleep(Duration::from_millis(3100));
        rig.proxy.signal("CONT");
        assert_eq!(stream.client.chunk().unwrap(), WORD.as_bytes());
        stream.finish();
        rig.proxy.expect("slo_requests_total slo=max_gap result=lagged", 1);
    });
}
