//! When an open request is shown as waiting, and when as hanging.

use super::*;
use crate::request::Awaited::{self, FirstToken, NextToken, Response};

fn wait(request: &TestRequest, at: u64) -> Option<(Awaited, u128, bool)> {
    let wait = request.request.wait(request.start + ms(at))?;
    Some((wait.awaited, wait.length.as_millis(), wait.is_hanging))
}

#[test]
fn a_stream_waits_after_two_seconds_and_hangs_beyond_its_slo_or_stall_after() {
    let mut request = TestRequest::new("slo: {ttft: 5s}, stall_after: 10s");
    request.send(STREAM);
    assert_eq!(wait(&request, 1999), None);
    assert_eq!(wait(&request, 5000), Some((FirstToken, 5000, false)));
    assert_eq!(wait(&request, 5001), Some((FirstToken, 5001, true)));
    request.head(6000, 200).chunk(6000, WORD).chunk(9000, PING);
    assert_eq!(wait(&request, 15_000), Some((NextToken, 9000, false)));
    assert_eq!(wait(&request, 16_000), Some((NextToken, 10_000, true)));
    request.on(16_000, Event::ChunkQueued);
    assert_eq!(wait(&request, 20_000), None, "the client is the slow one");
}

#[test]
fn a_request_for_no_stream_hangs_only_beyond_a_duration_slo_and_other_traffic_never() {
    for (line, keys, expected) in [
        ("POST /v1/chat/completions", "", Some((Response, 40_000, false))),
        ("POST /v1/chat/completions", "slo: {duration: 9s}", Some((Response, 40_000, true))),
        ("GET /health", "slo: {duration: 9s}", None),
    ] {
        assert_eq!(wait(TestRequest::to(line, keys).send(r#"{"model":"m"}"#), 40_000), expected);
    }
}
