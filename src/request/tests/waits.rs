//! What the live page is told of an open request.

use super::*;
use crate::request::Awaited::{self, FirstToken, NextToken, Response};

fn wait(request: &TestRequest, at: u64) -> Option<(Awaited, u128, bool)> {
    let wait = request.request.wait(request.start + ms(at))?;
    Some((wait.awaited, wait.length.as_millis(), wait.is_past_stall_after))
}

#[test]
fn a_stream_waits_after_two_seconds_and_is_stalled_from_stall_after() {
    let mut request = TestRequest::new("stall_after: 10s");
    request.send(STREAM);
    assert_eq!(wait(&request, 1999), None);
    assert_eq!(wait(&request, 5000), Some((FirstToken, 5000, false)));
    request.head(6000, 200).chunk(6000, WORD).chunk(9000, PING);
    assert_eq!(wait(&request, 15_000), Some((NextToken, 9000, false)));
    assert_eq!(wait(&request, 16_000), Some((NextToken, 10_000, true)));
    request.on(16_000, Event::ChunkQueued);
    assert_eq!(wait(&request, 20_000), None, "the client is the slow one");
}

#[test]
fn a_request_for_no_stream_waits_for_its_whole_response_and_other_traffic_never() {
    let mut request = TestRequest::to("POST /v1/chat/completions", "");
    assert_eq!(wait(request.send(r#"{"model":"m"}"#), 2000), Some((Response, 2000, false)));
    request.json_head(3000, 200).chunk(3000, " ");
    assert_eq!(wait(&request, 40_000), Some((Response, 40_000, false)));
    assert_eq!(wait(TestRequest::to("GET /health", "").send(""), 40_000), None);
}

#[test]
fn an_open_streams_longest_gap_includes_the_one_that_is_not_over() {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(100, 200).chunk(100, WORD).chunk(1600, WORD);
    assert!(request.request.had_long_gap());
    let gap = |at| {
        let record = request.request.describe(request.start + ms(at)).record;
        record.max_gap_start.zip(record.max_gap)
    };
    assert_eq!(gap(2800), Some((ms(100), ms(1500))));
    assert_eq!(gap(4600), Some((ms(1600), ms(3000))));
}
