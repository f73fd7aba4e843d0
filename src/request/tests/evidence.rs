//! The fields of a record that say why its request was slow.

use super::*;
use crate::measure::RequestInfo;
use crate::record::{Arrivals, TtftPhase};

const PROCESSING: &str = "openai-processing-ms";

fn with_headers(headers: &[(&'static str, &str)]) -> TestRequest {
    let head = http::Request::post("/v1/chat/completions");
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    TestRequest::with_head(Rc::new(policy("")), head)
}

fn head_with_limit(status: u16) -> response::Parts {
    let mut head = response_head(status);
    head.headers.insert("x-ratelimit-limit-tokens", 200.into());
    head.headers.insert("x-ratelimit-remaining-tokens", 10.into());
    head
}

/// Connect, network, queue, prefill and unexplained, in milliseconds.
fn phases(record: &RequestRecord) -> [Option<u128>; 5] {
    record.ttft_phases().into_array().map(|time| Some(time?.as_millis()))
}

/// A stream that takes 30 ms to connect, has its head at 400 ms and its token at 600 ms.
fn stream_with_head_time(mut request: TestRequest, millis: &str, ending: &str) -> RequestRecord {
    request.read_body(STREAM).on(0, Event::ConnectStarted);
    request.on(30, Event::Connected { peer: None, is_reused: false });
    request.on(30, Event::UploadProgress { is_last: true }).head_with(400, 200, PROCESSING, millis);
    request.chunk(600, WORD).chunk(610, ending).chunk(610, DONE).end(610, Event::ResponseEnd)
}

#[test]
fn the_network_is_what_connecting_and_the_provider_leave_of_the_time_to_the_head() {
    let run = |millis, ending| stream_with_head_time(TestRequest::new(""), millis, ending);
    assert_eq!(phases(&run("100", FINISH)), [Some(30), Some(270), None, None, Some(300)]);
    assert_eq!(phases(&run("371", FINISH)), [Some(30), Some(0), None, None, Some(570)]);
    assert_eq!(phases(&run("-5", FINISH)), [None; 5]);

    let vllm = sse(r#"{"choices":[],"metrics":{"queue_time_ms":150,"time_to_first_token_ms":50}}"#);
    assert_eq!(phases(&run("100", &vllm)), [30, 270, 150, 50, 100].map(Some));
}

#[test]
fn waiting_for_a_connection_that_another_request_opens_is_not_the_network() {
    let mut request = TestRequest::new("");
    request.read_body(STREAM).on(0, Event::ConnectStarted).connect(2000);
    request
        .on(2000, Event::UploadProgress { is_last: true })
        .head_with(2105, 200, PROCESSING, "100");
    let record = request.chunk(2105, WORD).chunk(2105, DONE).end(2105, Event::ResponseEnd);
    assert_eq!(record.connect, None);
    assert_eq!(phases(&record), [Some(2000), Some(5), None, None, Some(100)]);
}

#[test]
fn a_prefill_header_that_is_longer_than_the_wait_is_dropped() {
    let prefill = |seconds| {
        let mut request = TestRequest::new("");
        request.send(STREAM).head_with(400, 200, "fireworks-prefill-duration", seconds);
        request.chunk(400, WORD).chunk(9000, DONE).end(9000, Event::ResponseEnd).provider_prefill
    };
    assert_eq!(["0.25", "3"].map(prefill), [Some(ms(250)), None]);
}

#[test]
fn a_provider_that_claims_more_time_than_there_was_gives_no_network_phase() {
    let run = |millis| stream_with_head_time(TestRequest::new(""), millis, FINISH);
    let to_first_token = run("590");
    assert_eq!(to_first_token.provider_head, Some(ms(590)));
    assert_eq!(phases(&to_first_token), [Some(30), None, None, None, Some(570)]);

    let from_a_cache = run("5000");
    assert_eq!((from_a_cache.provider_head, phases(&from_a_cache)), (None, [None; 5]));
}

#[test]
fn a_pause_of_the_proxy_before_the_head_is_not_blamed_on_the_network() {
    let paused = TestRequest { pause: (150, 400), ..TestRequest::new("") };
    assert_eq!(
        stream_with_head_time(paused, "100", FINISH).ttft_phases()[TtftPhase::Network],
        None
    );
}

#[test]
fn the_longest_gap_has_its_start_and_its_pings() {
    let mut request = TestRequest::new("");
    request.send(STREAM).head(5, 200).chunk(200, WORD).chunk(300, WORD).chunk(500, PING);
    request.chunk(700, PING).chunk(1100, WORD).chunk(1120, DONE);
    let record = request.end(1120, Event::ResponseEnd);
    assert_eq!((record.max_gap_start, record.max_gap_pings), (Some(ms(300)), Some(2)));
}

#[test]
fn arrivals_are_kept_for_a_flagged_stream_or_a_gap_of_a_second() {
    let arrivals = |keys, gap: u64, ending| {
        let mut request = TestRequest::new(keys);
        request.send(STREAM).head(5, 200).chunk(100, WORD).chunk(120, WORD).chunk(120 + gap, WORD);
        request.chunk(130 + gap, ending).end(130 + gap, Event::ResponseEnd).arrivals
    };
    assert_eq!(arrivals("", 999, DONE), None);
    assert!(arrivals("slo: {max_gap: 500ms}", 600, DONE).is_some());
    assert!(arrivals("", 20, ERROR).is_some());

    let Arrivals { start, slot_width, counts } = *arrivals("", 1000, DONE).unwrap();
    let slots = counts.iter().enumerate().filter(|(_, count)| **count > 0);
    assert_eq!((start, slot_width), (ms(100), ms(8)));
    assert_eq!(Vec::from_iter(slots), [(0, &1), (2, &1), (127, &1)]);
    assert_eq!(
        TestRequest::new("").send(STREAM).head(5, 503).end(5, Event::ResponseEnd).arrivals,
        None
    );
}

#[test]
fn a_refused_attempt_has_its_number_its_wait_and_its_whole_size() {
    let mut request = with_headers(&[("x-stainless-retry-count", "1"), ("content-length", "9000")]);
    request.connect(0).on(0, Event::RequestBodyChunk(STREAM.as_bytes()));
    let record = request.head_with(5, 429, "retry-after", "2").end(5, Event::ResponseEnd);
    assert_eq!((record.attempt, record.retry_after), (Some(2), Some(ms(2000))));
    assert_eq!(record.request_bytes, Some(9000));
}

#[test]
fn a_body_of_no_declared_length_has_a_size_only_if_it_was_sent_to_its_end() {
    let mut whole = TestRequest::to("PUT /files", "");
    let record = whole.send(STREAM).head(5, 200).end(5, Event::ResponseEnd);
    assert_eq!((record.request_bytes, record.attempt), (Some(STREAM.len() as u64), None));

    let mut cut = TestRequest::new("");
    cut.connect(0).on(0, Event::RequestBodyChunk(b"{"));
    assert_eq!(cut.end(5, Event::ClientDisconnected).request_bytes, None);
}

#[test]
fn a_turn_has_its_own_size_and_nothing_of_its_handshakes_attempt_or_limits() {
    let mut socket = with_headers(&[("x-stainless-retry-count", "1")]);
    socket.send("").on(5, Event::ResponseHead(&head_with_limit(101)));
    let mut info = RequestInfo::default();
    info.body_bytes = 70;
    let now = on_time(socket.start);
    let turn = socket.request.new_turn(Rc::new(policy("")), info, now, SystemTime::UNIX_EPOCH);
    let record = TestRequest::wrap(turn, socket.start).end(9, Event::Shutdown);
    assert_eq!((record.attempt, record.rate_limit_remaining), (None, None));
    assert_eq!(record.request_bytes, Some(70));
}

#[test]
fn rate_limits_are_emitted_once_and_as_soon_as_the_model_is_known() {
    let emitted = |line, body, status| {
        let mut request = TestRequest::to(line, "");
        request.send(body).on(5, Event::ResponseHead(&head_with_limit(status)));
        let at_head = request.rate_limits.len();
        let record = request.chunk(9, WORD).chunk(9, DONE).end(9, Event::ResponseEnd);
        assert_eq!(record.rate_limit_remaining, Some(0.05));
        (at_head, request.rate_limits)
    };
    assert_eq!(emitted("POST /v1/chat/completions", STREAM, 200), (1, vec![Some(0.05)]));
    assert_eq!(emitted("POST /v1/chat/completions", STREAM, 429), (1, vec![Some(0.05)]));
    assert_eq!(emitted("POST /v1/chat/completions", "{}", 200), (0, vec![Some(0.05)]));
    assert_eq!(emitted("POST /v1/files", STREAM, 200), (0, vec![]));
}
