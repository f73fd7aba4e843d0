//! The delivery verdict and its cause, on clear cases and on recorded middleboxes.

use std::collections::BTreeMap;

use super::*;

fn verdict(measured: &Measurements) -> (Delivery, Option<BufferingCause>) {
    (measured.delivery.unwrap(), measured.buffering_cause)
}

#[test]
fn twenty_tokens_every_third_of_a_second_are_bursty() {
    let measured = TestResponse::chat().paced(500.0, 1000.0 / 3.0, 15, &WORD.repeat(20)).done();
    assert_eq!(measured.delivery, Some(Delivery::Bursty));
}

#[test]
fn a_buffer_fixes_the_size_and_a_timer_the_interval() {
    let (mut buffer, mut timer) = (TestResponse::chat(), TestResponse::chat());
    let mut at = 0.0;
    for (index, jitter) in [0, 7, 2, 9, 4, 1, 8, 3].into_iter().enumerate() {
        at += 200.0 + 20.0 * jitter as f64;
        buffer.read(at, WORD.repeat(20));
        timer.read(210.0 * (index + 1) as f64, WORD.repeat(10 + jitter));
    }
    assert_eq!(verdict(&buffer.done()), (Delivery::Bursty, Some(BufferingCause::FixedSize)));
    assert_eq!(verdict(&timer.done()), (Delivery::Bursty, Some(BufferingCause::FixedInterval)));
}

#[test]
fn a_buffered_stream_has_a_ttft_and_no_gap_or_rate() {
    let mut response = TestResponse::to(CHAT, &[("content-type", SSE), ("content-length", "9999")]);
    let measured = response.read(2000.0, WORD.repeat(100)).done();
    assert_eq!(verdict(&measured), (Delivery::Buffered, Some(BufferingCause::ContentLength)));
    assert_eq!(
        (measured.ttft().map(value), measured.max_gap, measured.tpot()),
        (Some(ms(2000.0)), None, None)
    );
}

#[test]
fn a_reply_of_known_length_is_buffered_however_late_the_proxy_reads_it() {
    let sized = || TestResponse::to(CHAT, &[("content-type", SSE), ("content-length", "9999")]);
    let half = WORD.repeat(50);
    let late = sized().read_late(600.0, 80.0, &half).read_late(900.0, 295.0, &half).done();
    assert_eq!(verdict(&late), (Delivery::Buffered, Some(BufferingCause::ContentLength)));
    assert_eq!(sized().paced(200.0, 20.0, 100, WORD).done().delivery, Some(Delivery::Smooth));
}

#[test]
fn nginx_is_the_cause_where_a_reply_is_too_short_to_show_its_buffers_size() {
    let cause = |server, flushes, events| {
        let mut response = TestResponse::to(CHAT, &[("content-type", SSE), ("server", server)]);
        response.paced(500.0, 500.0, flushes, &WORD.repeat(events)).done().buffering_cause.unwrap()
    };
    assert_eq!(
        [cause("nginx/1.22.1", 1, 20), cause("openresty", 3, 80)],
        [BufferingCause::FixedSize; 2]
    );
    assert_eq!([cause("uvicorn", 1, 20), cause("nginx", 1, 2000)], [BufferingCause::Unknown; 2]);
}

#[test]
fn geminis_answer_in_one_event_is_normal_through_chat_too() {
    let delivery = |path, body| {
        let (request, options) = (request_info(path, body), MeasureOptions::default());
        let mut response = TestResponse::with(&request, &[("content-type", SSE)], options);
        response.read(600.0, WORD.replace(" word", &" word".repeat(99))).done().delivery.unwrap()
    };
    assert_eq!(delivery(CHAT, STREAM), Delivery::Buffered);
    assert_eq!(delivery("/v1beta/openai/chat/completions", STREAM), Delivery::Undetermined);
    assert_eq!(delivery(CHAT, r#"{"model":"google/gemini-x"}"#), Delivery::Undetermined);
}

#[test]
fn tool_arguments_held_back_are_a_stall_and_not_buffering() {
    let measured =
        TestResponse::chat().paced(300.0, 20.0, 11, WORD).read(4500.0, ARGUMENT.repeat(300)).done();
    assert_eq!(verdict(&measured), (Delivery::Smooth, None));
    assert_eq!(max_gap(&measured), Some((ms(4000.0), GapEndedBy::Tool)));
}

#[test]
fn a_queue_from_the_proxys_own_pause_is_no_evidence() {
    let whole = TestResponse::chat().read_late(2000.0, 1950.0, WORD.repeat(100)).done();
    assert_eq!(whole.delivery, Some(Delivery::Undetermined));
    let part = TestResponse::chat()
        .paced(100.0, 10.0, 10, WORD)
        .read_late(2000.0, 1800.0, WORD.repeat(180))
        .done();
    assert_eq!(part.delivery, Some(Delivery::Smooth));
}

#[test]
fn flagging_can_be_turned_off() {
    let options = MeasureOptions { flag_buffering: false, ..MeasureOptions::default() };
    let mut response =
        TestResponse::with(&request_info(CHAT, STREAM), &[("content-type", SSE)], options);
    assert_eq!(
        verdict(&response.read(2000.0, WORD.repeat(100)).done()),
        (Delivery::Undetermined, None)
    );
}

#[test]
fn a_gateways_cache_hit_is_not_buffered_and_has_no_pace() {
    for (header, is_hit) in [
        (("x-litellm-cache-key", "0123"), true),
        (("cf-aig-cache-status", "HIT"), true),
        (("x-portkey-cache-status", "SEMANTIC HIT"), true),
        (("helicone-cache", "hit"), true),
        (("x-portkey-cache-status", "SEMANTIC MISS"), false),
    ] {
        let response = || TestResponse::to(CHAT, &[("content-type", SSE), header]);
        let at_once = response().read(220.0, WORD.repeat(60)).done();
        let expected = if is_hit { Delivery::Undetermined } else { Delivery::Buffered };
        assert_eq!((at_once.delivery, at_once.buffering_cause.is_none()), (Some(expected), is_hit));
        let paced = response().paced(50.0, 5.0, 60, WORD).done();
        assert_eq!([paced.itl_p50.is_none(), paced.tpot().is_none()], [is_hit; 2]);
    }
}

/// Arrivals of a real model's tokens. `accept` is model-labelled.
#[derive(serde::Deserialize)]
struct Trace {
    name: String,
    accept: Vec<String>,
    headers: BTreeMap<String, String>,
    /// Milliseconds, bytes and token events.
    reads: Vec<(f64, usize, usize)>,
}

#[test]
fn recorded_middleboxes_get_the_right_verdict() {
    let traces = include_str!("../../../tests/data/traces.jsonl");
    assert_eq!(traces.lines().count(), 89);
    for line in traces.lines() {
        let trace: Trace = serde_json::from_str(line).unwrap();
        let length =
            trace.headers.get("content-length").map(|length| ("content-length", length.as_str()));
        let mut response = TestResponse::to(
            CHAT,
            &Vec::from_iter([("content-type", SSE)].into_iter().chain(length)),
        );
        for (at, bytes, events) in trace.reads {
            let padding = "\n".repeat(bytes.saturating_sub(events * WORD.len()));
            response.read(at, WORD.repeat(events) + &padding);
        }
        let verdict: &str = response.done().delivery.unwrap().into();
        assert!(trace.accept.iter().any(|right| right == verdict), "{}: {verdict}", trace.name);
    }
}
