//! The Responses API's turns, lanes, warm-ups and refusals.

use super::*;
use crate::measure::ErrorReason;
use crate::record::RequestTransport;

fn in_lane(lane: &str, message: Value) -> Value {
    with(message, "stream_id", lane)
}

fn error(status: u16, code: &str) -> Value {
    json!({"type": "error", "status": status, "error": {"type": "invalid_request_error", "code": code}})
}

fn failed(id: &str) -> Value {
    json!({"type": "response.failed", "response": {"id": id}})
}

#[test]
fn a_turn_is_a_request_and_the_time_before_it_is_no_stall() {
    let mut socket =
        TestSocket::with(RESPONSES, "classes: [{name: c, models: [m], slo: {ttft: 1s}}]", "");
    let request = with(create(), "reasoning", json!({"effort": "low"}));
    socket.tick(100_000).client(100_000, request).server(100_010, created("a"));
    (0..10).for_each(|index| _ = socket.server(100_200 + 20 * index, text_delta()));
    socket.server(100_400, completed()).tick(900_000);

    let [record] = &socket.records()[..] else { panic!() };
    assert_eq!(
        (record.operation, record.transport),
        (Operation::Generate, RequestTransport::WebSocket)
    );
    assert_eq!((&*record.model, &*record.class, &*record.path), ("m", "c", RESPONSES));
    assert_eq!((record.dialect.as_deref(), record.status), (Some("openai-responses"), Some(101)));
    assert_eq!(
        (record.ttft, record.max_gap, record.duration),
        (Some(ms(200)), Some(ms(20)), ms(400))
    );
    assert_eq!(
        (record.input_tokens, record.output_tokens, record.stalled),
        (Some(50), Some(20), false)
    );
    assert_eq!(record.reasoning_effort.as_deref(), Some("low"));
    assert_eq!(socket.turn(0).models, ["m in class 1", "m accepted"]);
    assert_eq!(socket.turn(0).results.goodput, Some((SloResult::Met, 20)));
    assert_eq!(socket.turn(0).request.client_abort_time(), None);
}

#[test]
fn lanes_run_side_by_side_and_a_queued_turn_starts_when_the_one_before_it_ends() {
    let mut socket = TestSocket::new(RESPONSES);
    socket
        .client(0, in_lane("a", create()))
        .client(10, in_lane("a", create()))
        .client(20, create());
    socket.server(100, text_delta()).server(300, in_lane("a", text_delta()));
    socket.server(400, in_lane("a", completed())).server(410, completed());
    socket.server(450, in_lane("a", text_delta())).server(460, in_lane("a", completed()));
    assert_eq!(socket.results(), [300, 80, 50].map(|ttft| (Outcome::Ok, Some(ttft))));
}

#[test]
fn a_warm_up_has_no_record_but_holds_its_lane() {
    for (key, value) in
        [("generate", json!(false)), ("prompt_cache_options", json!({"prewarm": true}))]
    {
        let mut socket = TestSocket::new(RESPONSES);
        socket.client(0, with(create(), key, value)).client(0, create());
        socket.server(10, created("a")).server(900, completed());
        socket.server(910, created("b")).server(1000, text_delta()).server(1000, completed());
        assert_eq!(socket.results(), [(Outcome::Ok, Some(100))]);
    }
}

#[test]
fn a_refusal_is_graded_by_its_status_and_does_not_accept_the_model() {
    for (status, reason, result) in [
        (429, ErrorReason::RateLimit, Some(SloResult::Throttled)),
        (503, ErrorReason::Server, Some(SloResult::Error)),
        (400, ErrorReason::BadRequest, None),
    ] {
        let mut socket = TestSocket::new(RESPONSES);
        socket.client(0, create()).server(30, error(status, "refused"));
        socket.client(100, create()).server(300, text_delta()).server(300, completed());
        assert_eq!(socket.results(), [(Outcome::StreamError, None), (Outcome::Ok, Some(200))]);
        let (turn, record) = (socket.turn(0), &socket.records()[0]);
        assert_eq!(
            (record.error_reason, record.error_type.as_deref()),
            (Some(reason), Some("refused"))
        );
        assert_eq!(turn.results.each[Slo::Ttft], result);
        assert_eq!(turn.models, ["m in class 0"]);
    }
}

#[test]
fn an_error_and_the_failure_that_repeats_it_end_one_turn() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).client(0, create()).server(10, created("a"));
    socket.server(50, error(500, "server_error")).server(50, failed("a"));
    socket.server(60, created("b")).server(250, text_delta()).server(250, completed());
    assert_eq!(socket.results(), [(Outcome::StreamError, None), (Outcome::Ok, Some(200))]);
}

#[test]
fn another_responses_failure_is_no_repeat_of_an_error() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).server(10, created("a")).server(50, error(500, "server_error"));
    socket.client(100, create()).server(110, failed("b"));
    assert_eq!(socket.results(), [(Outcome::StreamError, None); 2]);
}

#[test]
fn the_refusal_of_a_lanes_name_fails_that_lanes_turn() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).client(10, in_lane("bad name", create()));
    socket.server(20, error(400, "invalid_stream_id")).server(100, text_delta());
    let expected = [(Outcome::Ok, Some(100)), (Outcome::StreamError, None)];
    assert_eq!(socket.server(100, completed()).results(), expected);
}

#[test]
fn an_answer_that_comes_after_its_timeout_is_no_other_turns_and_holds_a_drain() {
    let mut socket = TestSocket::with(RESPONSES, "idle_timeout: 5s", "");
    socket.client(0, create()).tick(5000).server(6000, created("a")).server(6000, text_delta());
    assert!(!socket.reader.can_close_now());
    socket.client(6100, create()).server(6200, text_delta()).server(6200, completed());
    socket.server(6210, created("b")).server(6400, text_delta()).server(6400, completed());
    assert_eq!(socket.results(), [(Outcome::Timeout, None), (Outcome::Ok, Some(300))]);
    assert!(socket.reader.can_close_now());
}

#[test]
fn steering_that_fails_ends_no_turn_and_a_response_that_it_starts_has_no_ttft() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).server(10, created("a")).server(100, text_delta());
    socket.client(110, json!({"type": "response.steer", "input": "Shorter"}));
    socket
        .server(120, json!({"type": "response.steer.failed", "error": {"code": "invalid_input"}}));
    socket.server(200, completed()).server(210, created("b")).server(300, text_delta());
    socket.tick(750).server(760, completed());
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100)), (Outcome::Ok, None)]);
    let record = &socket.records()[1];
    assert_eq!((&*record.model, record.unmeasured), ("m", Some(Unmeasured::UnknownStart)));
    assert_eq!(
        (record.successful_duration(), socket.turn(1).results.to_vec()),
        (None, vec![None; 6])
    );
}

#[test]
fn a_response_that_never_ends_does_not_shift_the_later_ones() {
    let mut socket = TestSocket::new(RESPONSES);
    socket.client(0, create()).server(10, created("a")).client(50, create());
    socket.server(60, created("b")).server(100, text_delta()).server(100, completed());
    socket.client(5000, create()).server(5010, created("c")).server(5100, text_delta());
    let expected = [(Outcome::Truncated, None), (Outcome::Ok, None), (Outcome::Ok, Some(100))];
    assert_eq!(socket.server(5100, completed()).results(), expected);
}

#[test]
fn a_turn_that_hangs_is_slow_then_stalled_then_timed_out_and_frees_its_lane() {
    let mut socket = TestSocket::with(RESPONSES, &format!("{TIGHT}, idle_timeout: 5s"), "");
    socket.client(0, create()).tick(600);
    assert_eq!(socket.turn(0).results.each[Slo::Ttft], Some(SloResult::Slow));
    assert!(socket.tick(1000).turn(0).is_stalled && !socket.reader.can_close_now());
    socket.tick(5000).client(6000, create()).server(6100, text_delta()).server(6100, completed());
    assert_eq!(socket.results(), [(Outcome::Timeout, None), (Outcome::Ok, Some(100))]);
}

#[test]
fn a_socket_with_too_many_requests_is_no_longer_measured() {
    let mut socket = TestSocket::new(RESPONSES);
    (0..1000).for_each(|_| _ = socket.client(0, create()));
    assert_eq!(
        (socket.results().len(), socket.end(10).unmeasured),
        (1, Some(Unmeasured::MemoryLimit))
    );
}

#[test]
fn a_socket_that_the_route_ignores_or_whose_api_is_unknown_has_no_turns() {
    for (path, keys) in
        [(RESPONSES, "ignore_paths: [/v1/responses]"), ("/chat", "generate_paths: [/chat]")]
    {
        let mut socket = TestSocket::with(path, keys, "");
        assert_eq!(socket.client(0, create()).server(10, created("a")).results(), []);
        assert!(!socket.reader.can_close_now());
        assert_eq!(socket.end(10).operation, Operation::Other);
    }
}

#[test]
fn an_injection_that_came_too_late_does_not_fail_the_next_turn() {
    let error = json!({"code": "response_already_completed"});
    let mut socket = TestSocket::new(RESPONSES);
    socket
        .client(0, create())
        .server(10, json!({"type": "response.inject.failed", "error": error}));
    socket.server(100, text_delta()).server(110, completed());
    assert_eq!(socket.results(), [(Outcome::Ok, Some(100))]);
}
