//! The definition of each number, to the digit.

use super::*;

#[test]
fn three_hundred_tokens_from_half_a_second_to_eight() {
    let mut response = TestResponse::chat();
    let measured = response.read(5.0, ROLE).paced(500.0, 7500.0 / 299.0, 300, WORD).done();
    let gaps = response.gaps();
    let mean = gaps.iter().sum::<Duration>().as_secs_f64() * 1000.0 / gaps.len() as f64;
    assert_eq!((measured.ttft().map(value), gaps.len()), (Some(ms(500.0)), 299));
    assert_eq!(format!("{mean:.2}"), "25.08");
    assert_eq!(format!("{:.2}", measured.tokens_per_second().unwrap()), "39.87");
    assert_eq!(measured.tpot().unwrap().value.as_micros(), 25_083);
    assert_eq!(
        (measured.content_end, measured.delivery),
        (ContentEnd::EndMarker, Some(Delivery::Smooth))
    );
}

#[test]
fn reasoning_comes_between_the_first_token_and_the_answer() {
    let mut response = TestResponse::chat();
    let measured =
        response.paced(500.0, 1000.0 / 60.0, 1500, THOUGHT).paced(25_500.0, 20.0, 9, WORD).done();
    assert_eq!(
        (measured.ttft().map(value), measured.time_to_answer().map(value)),
        (Some(ms(500.0)), Some(ms(25_500.0)))
    );
}

#[test]
fn ttft_is_observed_at_the_first_token_and_not_at_what_comes_before() {
    let mut response = TestResponse::chat();
    response.read(1.0, ROLE).read(2.0, ": keep-alive\n\n");
    assert_eq!(response.observed, []);
    response.read(500.0, WORD);
    assert_eq!(
        response.observed,
        [Observation::FirstToken(exact(500.0)), Observation::FirstAnswer(exact(500.0))]
    );
}

#[test]
fn a_freeze_is_the_max_gap() {
    let measured = TestResponse::chat()
        .paced(100.0, 10.0, 5000, WORD)
        .paced(53_090.0, 10.0, 5000, WORD)
        .done();
    assert_eq!(max_gap(&measured), Some((ms(3000.0), GapEndedBy::Answer)));
    assert_eq!(measured.delivery, Some(Delivery::Smooth));
}

#[test]
fn hidden_reasoning_does_not_inflate_the_rate() {
    let measured =
        TestResponse::chat().paced(9000.0, 50.0, 21, WORD).read(10_000.0, usage(2021, 2000)).done();
    assert_eq!((measured.usage.output, measured.tokens_per_second()), (Some(2021), Some(20.0)));
}

#[test]
fn a_span_too_short_to_trust_has_no_rate() {
    assert_eq!(TestResponse::chat().paced(10.0, 7.0, 8, WORD).done().tokens_per_second(), None);
}

#[test]
fn a_wait_for_the_client_is_no_gap_no_stall_and_no_burst() {
    let mut response = TestResponse::chat();
    response.paced(100.0, 10.0, 10, WORD).observer.add_client_wait(ms(4000.0));
    assert_eq!(response.observer.token_wait(ms(4200.0)).unwrap().current, ms(10.0));
    let measured = response.read(4200.0, WORD.repeat(400)).done();
    assert_eq!(response.gaps().into_iter().max(), Some(ms(10.0)));
    assert_eq!((measured.client_wait, measured.delivery), (ms(4000.0), Some(Delivery::Smooth)));
    assert_eq!(measured.tokens_per_second(), None);
}

#[test]
fn the_events_that_queued_behind_a_slow_client_add_no_gaps_until_the_pace_is_the_models_again() {
    let mut response = TestResponse::chat();
    response.paced(100.0, 10.0, 10, WORD).observer.add_client_wait(ms(4000.0));
    // The backlog takes three round trips.
    for at in [4200.0, 4230.0, 4260.0] {
        response.paced(at, 0.01, 130, WORD);
    }
    let measured = response.paced(4280.0, 10.0, 28, WORD).done();
    assert_eq!(response.gaps(), [ms(10.0); 9 + 20]);
    assert!(measured.itl_p50.unwrap() > ms(9.0));
}

#[test]
fn a_stall_just_after_a_slow_client_has_caught_up_is_still_the_longest_gap() {
    let mut response = TestResponse::chat();
    response.paced(100.0, 10.0, 10, WORD).observer.add_client_wait(ms(500.0));
    let measured = response.read(700.0, WORD.repeat(50)).paced(2700.0, 1.0, 5, WORD).done();
    assert_eq!(measured.max_gap.unwrap().length.value, ms(2000.0));
    assert_eq!(response.gaps()[9..], [ms(1.0); 4]);
}

#[test]
fn only_a_token_ends_a_gap_and_none_is_expected_after_the_end() {
    let mut response = TestResponse::chat();
    response.read(100.0, WORD).read(900.0, ": ping\n\n");
    assert_eq!(response.observer.token_wait(ms(1000.0)).unwrap().current, ms(900.0));
    assert_eq!(response.read(1000.0, DONE).observer.token_wait(ms(9000.0)), None);
}

#[test]
fn a_known_dialect_that_just_stops_is_unfinished() {
    assert_eq!(TestResponse::chat().read(1.0, WORD).end().content_end, ContentEnd::Unfinished);
}

#[test]
fn a_panic_loses_the_numbers_and_is_caught() {
    let mut response = TestResponse::chat();
    response.observer.feed(WORD.as_bytes(), Arrival::default(), &mut |_| panic!("a bug"));
    let measured = response.read(1.0, WORD).done();
    assert_eq!(
        (measured.content_end, measured.unmeasured),
        (ContentEnd::Unknown, Some(Unmeasured::InternalError))
    );
    assert_eq!(response.observed, []);
}
