//! Joining the attempts of a call.

use super::*;

/// An attempt that began at `start` seconds. One that succeeds has its first token after 100 ms.
fn attempt(number: u16, start: f64, status: u16) -> RequestRecord {
    let record = match status {
        200 => stream("m", 100.0),
        _ => unanswered(Outcome::HttpError, Some(status), 5.0),
    };
    starting(start, RequestRecord { attempt: Some(number), request_bytes: Some(500), ..record })
}

/// The calls, those that recovered, and the median and the longest of their waits.
fn retries(records: impl IntoIterator<Item = RequestRecord>) -> (u64, u64, Option<(f64, f64)>) {
    let retries = analyse(records, by_model()).groups.remove(0).retries;
    (retries.calls, retries.recovered, retries.wait_ms.p50.zip(retries.wait_ms.p99))
}

#[test]
fn a_calls_wait_runs_from_its_first_attempt_to_its_first_token() {
    let recovered = [attempt(3, 3.0, 200), attempt(1, 0.0, 429), attempt(2, 1.0, 503)];
    let lost = [attempt(1, 10.0, 429), attempt(2, 11.0, 429)];
    let never_retried = [attempt(1, 20.0, 200), attempt(1, 21.0, 500)];
    let records = recovered.into_iter().chain(lost).chain(never_retried);
    assert_eq!(retries(records), (2, 1, Some((3100.0, 3100.0))));
}

#[test]
fn a_retry_continues_only_a_recent_failure_of_a_request_like_it() {
    let changes: [fn(&mut RequestRecord); 5] = [
        |first| first.request_bytes = Some(501),
        |first| first.labels = [("team".into(), None)].into(),
        |first| first.time = Timestamp(at(0.0)),
        |first| first.duration = millis(5000.0),
        |first| *first = attempt(1, 99.0, 400),
    ];
    for change in changes {
        let mut first = attempt(1, 99.0, 429);
        change(&mut first);
        assert_eq!(retries([first, attempt(2, 100.0, 200)]), (1, 1, None));
    }
}

#[test]
fn calls_that_look_alike_are_told_apart_by_order_and_by_when_each_was_due() {
    let in_order =
        [attempt(1, 0.0, 429), attempt(1, 1.0, 429), attempt(2, 2.0, 200), attempt(2, 3.0, 200)];
    assert_eq!(retries(in_order.clone()), (2, 2, Some((2100.0, 2100.0))));
    let mut first_waits_longer = in_order;
    first_waits_longer[0].retry_after = Some(millis(2900.0));
    assert_eq!(retries(first_waits_longer), (2, 2, Some((1100.0, 3100.0))));
}

#[test]
fn calls_that_were_never_retried_do_not_lengthen_the_waits_of_those_like_them() {
    let call = |index: u32| {
        let start = 2.0 * f64::from(index);
        let retry = (!index.is_multiple_of(20)).then(|| attempt(2, start + 0.45, 200));
        [attempt(1, start, 429)].into_iter().chain(retry)
    };
    assert_eq!(retries((0..400).flat_map(call)), (380, 380, Some((550.0, 550.0))));
}

#[test]
fn a_retry_is_joined_even_if_its_client_ignored_retry_after() {
    let refused = RequestRecord { retry_after: Some(millis(90_000.0)), ..attempt(1, 0.0, 429) };
    assert_eq!(retries([refused, attempt(2, 0.5, 200)]), (1, 1, Some((600.0, 600.0))));
}
