//! The definition of each number, to the digit.

use super::*;

#[test]
fn three_hundred_tokens_from_half_a_second_to_eight() {
    let mut reply = Reply::chat();
    let summary = reply.read(5.0, ROLE).paced(500.0, 7500.0 / 299.0, 300, WORD).done();
    let gaps = reply.gaps();
    let mean = gaps.iter().sum::<Duration>().as_secs_f64() * 1000.0 / gaps.len() as f64;
    assert_eq!((summary.ttft, gaps.len()), (Some(ms(500.0)), 299));
    assert_eq!(format!("{mean:.2}"), "25.08");
    assert_eq!(format!("{:.2}", summary.tokens_per_second().unwrap()), "39.87");
    assert_eq!(summary.tpot().unwrap().as_micros(), 25_083);
    assert_eq!((summary.outcome, summary.delivery), (Outcome::Ok, Some(Delivery::Smooth)));
}

#[test]
fn reasoning_comes_between_the_first_token_and_the_answer() {
    let mut reply = Reply::chat();
    let summary =
        reply.paced(500.0, 1000.0 / 60.0, 1500, THOUGHT).paced(25_500.0, 20.0, 9, WORD).done();
    assert_eq!((summary.ttft, summary.time_to_answer), (Some(ms(500.0)), Some(ms(25_500.0))));
}

#[test]
fn ttft_is_observed_at_the_first_token_and_not_at_what_comes_before() {
    let mut reply = Reply::chat();
    reply.read(1.0, ROLE).read(2.0, ": keep-alive\n\n");
    assert_eq!(reply.observed, []);
    reply.read(500.0, WORD);
    assert_eq!(
        reply.observed,
        [Observation::FirstToken(ms(500.0)), Observation::FirstAnswer(ms(500.0))]
    );
}

#[test]
fn a_freeze_is_the_max_gap() {
    let summary =
        Reply::chat().paced(100.0, 10.0, 5000, WORD).paced(53_090.0, 10.0, 5000, WORD).done();
    assert_eq!(summary.max_gap, Some((ms(3000.0), GapBefore::Answer)));
    assert_eq!(summary.delivery, Some(Delivery::Smooth));
}

#[test]
fn the_closing_silence_counts_only_if_the_stream_ended_badly() {
    let ending = |last: &str, ending| {
        Reply::chat()
            .paced(100.0, 10.0, 3, WORD)
            .read(120.0, last)
            .end_as(ending, ms(5120.0))
            .max_gap
    };
    assert_eq!(ending("", Outcome::ClientCancelled), Some((ms(5000.0), GapBefore::End)));
    assert_eq!(ending(DONE, Outcome::Ok), Some((ms(10.0), GapBefore::Answer)));
}

#[test]
fn hidden_reasoning_does_not_inflate_the_rate() {
    let summary =
        Reply::chat().paced(9000.0, 50.0, 21, WORD).read(10_000.0, usage(2021, 2000)).done();
    assert_eq!((summary.usage.output, summary.tokens_per_second()), (Some(2021), Some(20.0)));
}

#[test]
fn a_span_too_short_to_trust_has_no_rate() {
    assert_eq!(Reply::chat().paced(10.0, 7.0, 8, WORD).done().tokens_per_second(), None);
}

#[test]
fn a_wait_for_the_client_is_no_gap_no_stall_and_no_clump() {
    let mut reply = Reply::chat();
    reply.paced(100.0, 10.0, 10, WORD).meter.client_waited(ms(4000.0));
    assert_eq!(reply.meter.silence(ms(4200.0)), Some(ms(10.0)));
    let summary = reply.read(4200.0, WORD.repeat(400)).done();
    assert_eq!(reply.gaps().into_iter().max(), Some(ms(10.0)));
    assert_eq!((summary.client_wait, summary.delivery), (ms(4000.0), Some(Delivery::Smooth)));
    assert_eq!(summary.tokens_per_second(), None);
}

#[test]
fn only_a_token_ends_a_silence_and_none_is_owed_after_the_end() {
    let mut reply = Reply::chat();
    reply.read(100.0, WORD).read(900.0, ": ping\n\n");
    assert_eq!(reply.meter.silence(ms(1000.0)), Some(ms(900.0)));
    assert_eq!(reply.read(1000.0, DONE).meter.silence(ms(9000.0)), None);
}

#[test]
fn a_known_dialect_that_just_stops_is_truncated() {
    assert_eq!(Reply::chat().read(1.0, WORD).end().outcome, Outcome::Truncated);
}

#[test]
fn a_panic_costs_the_numbers_and_goes_no_further() {
    let mut reply = Reply::chat();
    reply.meter.read(WORD.as_bytes(), Arrival::default(), &mut |_| panic!("a bug"));
    let summary = reply.read(1.0, WORD).done();
    assert_eq!(
        (summary.outcome, summary.unmeasured),
        (Outcome::Ok, Some(Unmeasured::InternalError))
    );
    assert_eq!(reply.observed, []);
}
