//! The delivery verdict and its cause, on clear cases and on recorded middleboxes.

use std::collections::BTreeMap;

use super::*;

fn verdict(summary: &Summary) -> (Delivery, Option<Cause>) {
    (summary.delivery.unwrap(), summary.cause)
}

#[test]
fn twenty_tokens_every_third_of_a_second_are_bursty() {
    let summary = Reply::chat().paced(500.0, 1000.0 / 3.0, 15, &WORD.repeat(20)).done();
    assert_eq!(summary.delivery, Some(Delivery::Bursty));
}

#[test]
fn a_buffer_fixes_the_size_and_a_timer_the_interval() {
    let (mut buffer, mut timer) = (Reply::chat(), Reply::chat());
    let mut at = 0.0;
    for (index, wobble) in [0, 7, 2, 9, 4, 1, 8, 3].into_iter().enumerate() {
        at += 200.0 + 20.0 * wobble as f64;
        buffer.read(at, WORD.repeat(20));
        timer.read(210.0 * (index + 1) as f64, WORD.repeat(10 + wobble));
    }
    assert_eq!(verdict(&buffer.done()), (Delivery::Bursty, Some(Cause::FixedSize)));
    assert_eq!(verdict(&timer.done()), (Delivery::Bursty, Some(Cause::FixedInterval)));
}

#[test]
fn a_buffered_stream_has_a_ttft_and_no_gap_or_rate() {
    let mut reply = Reply::to(CHAT, &[("content-type", SSE), ("content-length", "9999")]);
    let summary = reply.read(2000.0, WORD.repeat(100)).done();
    assert_eq!(verdict(&summary), (Delivery::Buffered, Some(Cause::ContentLength)));
    assert_eq!((summary.ttft, summary.max_gap, summary.tpot()), (Some(ms(2000.0)), None, None));
}

#[test]
fn tool_arguments_held_back_are_a_stall_and_not_buffering() {
    let summary =
        Reply::chat().paced(300.0, 20.0, 11, WORD).read(4500.0, ARGUMENT.repeat(300)).done();
    assert_eq!(verdict(&summary), (Delivery::Smooth, None));
    assert_eq!(summary.max_gap, Some((ms(4000.0), GapBefore::Tool)));
}

#[test]
fn a_backlog_from_the_proxys_own_pause_is_no_evidence() {
    let whole = Reply::chat().read_late(2000.0, 1950.0, WORD.repeat(100)).done();
    assert_eq!(whole.delivery, Some(Delivery::Undetermined));
    let part = Reply::chat()
        .paced(100.0, 10.0, 10, WORD)
        .read_late(2000.0, 1800.0, WORD.repeat(180))
        .done();
    assert_eq!(part.delivery, Some(Delivery::Smooth));
}

#[test]
fn flagging_can_be_turned_off() {
    let settings = Settings { flag_buffering: false, ..Settings::default() };
    let mut reply = Reply::with(&asked(CHAT, STREAM), &[("content-type", SSE)], settings);
    assert_eq!(
        verdict(&reply.read(2000.0, WORD.repeat(100)).done()),
        (Delivery::Undetermined, None)
    );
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
        let mut reply =
            Reply::to(CHAT, &Vec::from_iter([("content-type", SSE)].into_iter().chain(length)));
        for (at, bytes, events) in trace.reads {
            let padding = "\n".repeat(bytes.saturating_sub(events * WORD.len()));
            reply.read(at, WORD.repeat(events) + &padding);
        }
        let verdict: &str = reply.done().delivery.unwrap().into();
        assert!(trace.accept.iter().any(|right| right == verdict), "{}: {verdict}", trace.name);
    }
}
