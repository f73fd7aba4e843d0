//! The output rate, with several tokens in an event and with several choices.

use super::*;

fn choice(index: usize, fields: &str) -> String {
    sse(&format!(r#"{{"choices":[{{"index":{index},{fields}}}]}}"#))
}

fn word(index: usize) -> String {
    choice(index, r#""delta":{"content":" word"}"#)
}

fn finish(index: usize) -> String {
    choice(index, r#""delta":{},"finish_reason":"stop""#)
}

fn rate(measured: &Measurements) -> f64 {
    (measured.tokens_per_second().unwrap() * 1000.0).round() / 1000.0
}

#[test]
fn all_of_the_first_events_tokens_are_left_out() {
    let words = |count| WORD.replace(" word", &" word".repeat(count));
    let mut response = TestResponse::chat();
    response.read(300.0, words(300)).read(800.0, words(100)).read(800.0, usage(400, 0));
    assert_eq!(rate(&response.done()), 200.0);
}

#[test]
fn each_later_event_is_a_token_however_long_the_first_one_is() {
    let mut response = TestResponse::chat();
    response.read(0.0, WORD.replace(" word", &" ".repeat(9999))).paced(100.0, 100.0, 10, WORD);
    assert_eq!(rate(&response.read(1000.0, usage(30, 0)).done()), 10.0);
}

#[test]
fn the_first_event_is_one_token_where_events_average_under_two() {
    let mut response = TestResponse::chat();
    response.read(0.0, WORD.replace(" word", " incomprehensible")).paced(100.0, 100.0, 10, WORD);
    assert_eq!(rate(&response.read(1000.0, usage(21, 0)).done()), 20.0);
}

#[test]
fn a_tool_call_that_was_written_in_silence_has_no_rate_and_one_that_is_streamed_has() {
    let block = ARGUMENT.replace("1,", &"word ".repeat(33));
    // The model writes 50 tokens a second: 25 of reasoning, and then a call of 100.
    for (start, step, events, event, expected) in [
        (2480.0, 30.0, 3, &*block, None),
        (2480.0, 400.0, 3, &*block, None),
        (2480.0, 1.0, 100, ARGUMENT, None),
        (500.0, 20.0, 100, ARGUMENT, Some(50.0)),
        (9000.0, 20.0, 100, ARGUMENT, Some(50.0)),
    ] {
        for reasoning in [25, 0] {
            let mut response = TestResponse::chat();
            response.paced(0.0, 20.0, reasoning, THOUGHT).paced(start, step, events, event);
            let usage = usage((100 + reasoning).into(), reasoning.into());
            let measured = response.read(20_000.0, usage).done();
            assert_eq!(measured.tokens_per_second().map(f64::round), expected, "{step} ms apart");
        }
    }
}

#[test]
fn the_rate_of_several_choices_is_that_of_the_longest() {
    for with_usage in [true, false] {
        let mut response = TestResponse::chat();
        response.paced(0.0, 50.0, 5, &[word(0), word(1), word(2)].concat());
        response.read(200.0, finish(0) + &finish(2)).paced(250.0, 50.0, 16, &word(1));
        response.read(1000.0, if with_usage { usage(31, 0) } else { String::new() });
        assert_eq!(rate(&response.done()), 20.0);
    }
}

#[test]
fn several_choices_are_complete_when_all_are() {
    let content_end = |ending: String| {
        let mut response = TestResponse::chat();
        response.paced(0.0, 50.0, 2, &(word(0) + &word(1))).read(99.0, ending).end().content_end
    };
    assert_eq!(content_end(finish(0)), ContentEnd::Unfinished);
    assert_eq!(content_end(finish(0) + &word(1)), ContentEnd::Unfinished);
    assert_eq!(content_end(finish(0) + &word(1) + &finish(1)), ContentEnd::Finished);
}

#[test]
fn an_index_that_counts_the_events_is_one_choice() {
    for events in [11, 501] {
        let mut response = TestResponse::chat();
        for index in 0..events {
            response.read(50.0 * index as f64, word(index));
        }
        let measured = response.read(99_000.0, finish(events)).end();
        assert_eq!((measured.content_end, rate(&measured)), (ContentEnd::Finished, 20.0));
    }
}

#[test]
fn a_streams_own_itl_quantiles_are_within_a_thirtieth() {
    let measured =
        TestResponse::chat().paced(0.0, 20.0, 97, WORD).paced(2420.0, 500.0, 3, WORD).done();
    for (quantile, expected) in [(measured.itl_p50, 20.0), (measured.itl_p99, 500.0)] {
        assert!(quantile.unwrap().abs_diff(ms(expected)) < ms(expected / 30.0));
    }
}
